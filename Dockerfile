# Debian 12, or an image built on it. Name it by digest for a release.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 busybox-static \
    && apt-get clean \
    && rm -r /var/lib/apt/lists/*

FROM system AS packages
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip ca-certificates
ARG INSTALL="pip --python /venv/bin/python install --no-cache-dir --no-compile --no-deps"
COPY image.lock /source/
RUN python3 -m venv --without-pip /venv \
    && $INSTALL --require-hashes --only-binary :all: --requirement /source/image.lock \
    && find /venv/lib -type d -name tests -prune -exec rm -r {} +
COPY pyproject.toml README.md LICENSE /source/
COPY feltalgo /source/feltalgo
# A job cannot save bytecode, so without this each would compile what it imports.
RUN $INSTALL /source \
    && /venv/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /venv/lib
COPY entrypoints /entrypoints
RUN chmod 755 /entrypoints /entrypoints/train /entrypoints/aggregate \
    && chmod 644 /entrypoints/start \
    && chmod -R a+rX /venv

FROM system
COPY --from=packages /venv /venv
COPY --from=packages /entrypoints /entrypoints
# Ocean Node runs `du` in each job with the starter's environment, and Debian's would obey LD_PRELOAD.
RUN ln --symbolic --force /bin/busybox /usr/bin/du
# Docker would run a base image's health check with that environment too.
HEALTHCHECK NONE
# With no ENTRYPOINT, `docker run IMAGE train` finds the launcher on this path.
ENV PATH=/entrypoints:/venv/bin:/usr/bin:/bin
USER 1000:1000
WORKDIR /
CMD ["feltalgo", "--help"]
