"""The objects in GitHub's REST replies and event payloads, with every field that its API description requires."""

TIME = "2026-01-01T00:00:00Z"

USER_LINKS = "avatar events followers following gists html organizations received_events repos starred subscriptions"
REPOSITORY_LINKS = """archive assignees blobs branches clone collaborators comments commits compare contents
    contributors deployments downloads events forks git git_commits git_refs git_tags hooks html issue_comment
    issue_events issues keys labels languages merges milestones mirror notifications pulls releases ssh stargazers
    statuses subscribers subscription svn tags teams trees"""
REPOSITORY_COUNTS = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count"
REPOSITORY_FLAGS = "archived disabled has_downloads has_issues has_pages has_projects has_wiki"
PULL_LINKS = "comments commits diff html issue patch review_comment review_comments statuses"
PULL_RELATIONS = "comments commits html issue review_comment review_comments self statuses"


def _all(names, value):
    return dict.fromkeys(names.split(), value)


def _node(number, url, links=""):
    return {"id": number, "node_id": f"N_{number}", "url": url} | {f"{n}_url": f"{url}/{n}" for n in links.split()}


def user(api, login):
    kind = "Bot" if login.endswith("[bot]") else "User"
    node = _node(1, f"{api}/users/{login.removesuffix('[bot]')}", USER_LINKS)
    return node | {"login": login, "type": kind, "gravatar_id": "", "site_admin": False}


def profile(api, login):
    return (
        user(api, login)
        | _all("bio blog company email hireable location name", None)
        | _all("followers following public_gists public_repos", 0)
        | _all("created_at updated_at", TIME)
    )


def repository(api, full_name, *, fork=False):
    owner, name = full_name.split("/")
    return (
        _node(2 if fork else 1, f"{api}/repos/{full_name}", REPOSITORY_LINKS)
        | {"name": name, "full_name": full_name, "owner": user(api, owner), "default_branch": "main"}
        | {"private": True, "fork": fork}
        | _all(REPOSITORY_COUNTS, 0)
        | _all(REPOSITORY_FLAGS, False)
        | _all("description homepage language license", None)
        | _all("created_at pushed_at updated_at", TIME)
    )


def label(api, name):
    fields = {"name": name, "description": "", "color": "ededed", "default": False}
    return _node(1, f"{api}/labels/1") | fields | _all("archived_at archived_by", None)


def pull_request(api, full_name, pull):
    def end(name, ref, sha):
        owner = (name or "ghost").partition("/")[0]
        repo = name and repository(api, name, fork=name != full_name)
        return {"label": f"{owner}:{ref}", "ref": ref, "sha": sha, "repo": repo, "user": user(api, owner)}

    url = f"{api}/repos/{full_name}/pulls/{pull.number}"
    return (
        _node(pull.number, url, PULL_LINKS)
        | {"number": pull.number, "state": pull.state, "title": "A change", "user": user(api, pull.author)}
        | {"head": end(pull.head_repository, pull.head_ref, pull.head_sha), "merge_commit_sha": pull.merge_sha}
        | {"base": end(full_name, pull.base_ref, pull.base_sha), "labels": [label(api, name) for name in pull.labels]}
        | {"_links": _all(PULL_RELATIONS, {"href": url}), "author_association": "MEMBER", "mergeable_state": "clean"}
        | _all("assignee auto_merge body closed_at mergeable merged_at merged_by milestone", None)
        | _all("additions changed_files comments commits deletions review_comments", 0)
        | _all("locked maintainer_can_modify merged", False)
        | _all("created_at updated_at", TIME)
        | ({"merged": True, "merged_at": TIME} if pull.merged else {})
    )


def comment(api, full_name, stored):
    node = _node(stored.id, f"{api}/repos/{full_name}/issues/comments/{stored.id}", "html issue")
    author = stored.author and user(api, stored.author)
    return node | {"body": stored.body, "user": author, "created_at": TIME, "updated_at": stored.updated}


def label_event(api, number, event):
    return (
        _node(number, f"{api}/issues/events/{number}")
        | {"event": event.kind, "label": {"name": event.label, "color": "ededed"}, "created_at": event.at}
        | {"actor": event.actor and user(api, event.actor)}
        | _all("commit_id commit_url performed_via_github_app", None)
    )


def artifact(api, full_name, stored):
    url = f"{api}/repos/{full_name}/actions/artifacts/{stored.id}"
    return (
        _node(stored.id, url)
        | {"name": stored.name, "size_in_bytes": len(stored.data), "expired": stored.expired}
        | {"archive_download_url": f"{url}/zip"}
        | _all("created_at expires_at updated_at", TIME)
    )
