from .._records import Question


class Pause(BaseException):
    """Unwinds a call that lacks an answer. Not an `Exception`, so that nothing takes it for one."""

    def __init__(self, questions: list[Question]) -> None:
        self.questions = questions
