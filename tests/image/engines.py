"""Build the image, and start it as Ocean does: user 1000, no network, no privileges."""

import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def _output(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


class Docker:
    TAG = "feltalgo:check"

    @staticmethod
    def answers():
        return (
            shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode
        )

    def build(self):
        _output("docker", "build", "--tag", self.TAG, CHECKOUT)

    def command(self, argv, mounts=None, variables=None):
        options = ["--rm", "--user=1000:1000", "--network=none", "--cap-drop=ALL", "--pids-limit=512"]
        options += ["--security-opt=no-new-privileges", "--cpus=1", "--memory=1g", "--memory-swap=1g"]
        options += [f"--volume={source}:{target}" for target, source in (mounts or {}).items()]
        options += [f"--env={name}={value}" for name, value in (variables or {}).items()]
        return ["docker", "run", *options, self.TAG, *argv]


class Bubblewrap:
    """With no engine, buildah builds the image into `folder` and bwrap runs it. Building needs root."""

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.root = self.folder / "root"

    def build(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            base = self._buildah("from", "scratch")
            self._buildah("add", base, self._debian(), "/")
            self._buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
            self._buildah("commit", "--rm", "--disable-compression", base, "base")
            self._buildah("build", "--build-arg", "BASE=localhost/base", "--tag", "feltalgo", CHECKOUT)
            config = json.loads(self._buildah("inspect", "--type", "image", "feltalgo"))["OCIv1"]["config"]
            (self.folder / "config.json").write_text(json.dumps(config))
            shutil.rmtree(self.root, ignore_errors=True)
            Path(self._buildah("mount", self._buildah("from", "feltalgo"))).rename(self.root)
            (self.root / "data").mkdir()
        finally:
            shutil.rmtree(self.folder / "storage", ignore_errors=True)

    def command(self, argv, mounts=None, variables=None):
        config = json.loads((self.folder / "config.json").read_text())
        user, group = config["User"].split(":")
        options = ["--unshare-all", "--uid", user, "--gid", group, "--cap-drop", "ALL", "--as-pid-1"]
        options += ["--die-with-parent", "--ro-bind", self.root, "/", "--chdir", config["WorkingDir"]]
        options += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/data", "--clearenv"]
        for target, source in (mounts or {}).items():
            options += ["--bind", source, target]
        for name, value in (dict(pair.split("=", 1) for pair in config["Env"]) | (variables or {})).items():
            options += ["--setenv", name, value]
        return ["bwrap", *map(str, options), *argv]

    def _buildah(self, *args):
        storage = self.folder / "storage"
        places = ["--root", storage / "root", "--runroot", storage / "run", "--storage-driver", "vfs"]
        return _output("buildah", *places, *args, env=os.environ | {"BUILDAH_ISOLATION": "chroot"})

    def _debian(self):
        """A stand-in for the base image, from this machine's Debian mirror, so that no registry is needed."""
        base, unfinished = self.folder / "debian", self.folder / "debian.part"
        if not base.exists():
            mirrors = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
            shutil.rmtree(unfinished, ignore_errors=True)
            _output("debootstrap", "--variant=minbase", "bookworm", unfinished, *mirrors[:1])
            shutil.rmtree(unfinished / "var/cache/apt")
            # pip is to trust what this machine trusts, such as a proxy's certificate.
            shutil.copy(ssl.get_default_verify_paths().cafile, unfinished / "etc/host-ca.pem")
            (unfinished / "etc/pip.conf").write_text("[global]\ncert = /etc/host-ca.pem\n")
            unfinished.rename(base)
        return base
