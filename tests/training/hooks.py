from sparsebox.training.learner import Learner


def before_step(monkeypatch, number, action):
    """Call `action(learner)` once, before a step."""
    step, pending = Learner.step, [action]

    def wrapped(self, batch, index, steps):
        if index == number and pending:
            pending.pop()(self)
        return step(self, batch, index, steps)

    monkeypatch.setattr(Learner, "step", wrapped)


def crash(learner):
    raise SystemError
