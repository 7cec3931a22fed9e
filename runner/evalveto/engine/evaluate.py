"""A plan in, its report out."""

from evalveto.engine.conclude import conclude
from evalveto.engine.plan import Plan
from evalveto.engine.run import execute
from evalveto.engine.session import Session
from evalveto.formats.report import Report
from evalveto.present.progress import Progress


def evaluate(session: Session, plan: Plan, progress: Progress) -> Report:
    return conclude(execute(session, plan, progress), session.redactor)
