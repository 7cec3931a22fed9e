"""The kinds of check for retrieval apps. docs/retrieval.md describes each."""

from evalveto.checks.base import Check
from evalveto.checks.sourced import ExpectedFacts, FollowsRevision, RequiredSources, ValidCitations

KINDS: dict[str, type[Check]] = {
    "expected_facts": ExpectedFacts,
    "valid_citations": ValidCitations,
    "required_sources": RequiredSources,
    "follows_revision": FollowsRevision,
}
