"""The analyst's side of a plug-in."""

from feltalgo.learners.base import Fit, Request, Step
from feltalgo.learners.built_in import Answer, BuiltIn, Fits


class Plugin(BuiltIn):
    def estimate(self, answer: Answer) -> Fit:
        return self.job.plugin.finish(answer.sums, Step(answer.schema, answer.request))

    def fits(self, answer: Answer) -> Fits:
        fit = self.estimate(answer)
        while True:
            answer = yield fit
            fit = self.job.plugin.finish(answer.sums, Step(answer.schema, answer.request, fit.memo))

    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        return self.job.plugin.first_request(rounds, classes_differ=classes_differ)
