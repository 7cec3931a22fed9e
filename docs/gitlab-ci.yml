# For .gitlab-ci.yml. Give the model's key as a masked CI/CD variable.
evals:
  image: python:3.12
  rules:
    # The label covers whatever a pipeline finds while it is on, so take it off before a further push.
    - if: $CI_MERGE_REQUEST_LABELS =~ /(^|,)evals:approve(,|$)/
      variables: {BASE: refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME, APPROVE: --approve}
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      variables: {BASE: refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME}
    # This fills the cache. It trusts that each change came through a merge request, so protect the branch.
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      variables: {BASE: $CI_COMMIT_BEFORE_SHA, APPROVE: --approve}
  variables:
    EVALVETO_CACHE_DIR: $CI_PROJECT_DIR/.evalveto
  cache:
    key: evalveto-$CI_COMMIT_REF_SLUG
    fallback_keys: [evalveto-$CI_DEFAULT_BRANCH]
    unprotect: true # so that merge requests can read the default branch's
    when: always # a blocked run has paid for its replies too
    paths: [.evalveto/replies, .evalveto/results]
  script:
    - pip install "git+https://github.com/OWNER/evalveto@v1"
    - evalveto run --base "$BASE" $APPROVE --output evals.json --html evals.html --markdown evals.md --junit evals.xml
  artifacts:
    when: always # the report matters most when the job fails
    paths: [evals.json, evals.html, evals.md]
    reports: {junit: evals.xml}
