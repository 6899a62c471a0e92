# For a runner that has sandbox installed and allows user namespaces: see docs/ci.md.
test:
  script:
    - sandbox run --allow @npm --fail-on-deny -- npm ci
    - sandbox run --timeout 20m --report "$CI_PROJECT_DIR.report.json" -- npm test
  after_script:
    # The checkout could hold anything under this name, even a link.
    - rm -rf sandbox-out && mkdir sandbox-out
    - mv "$CI_PROJECT_DIR.report.json" sandbox-out/report.json || true
    - sandbox start "job-$CI_JOB_ID"
    - sandbox cp "job-$CI_JOB_ID:coverage" sandbox-out || true
    - sandbox stop "job-$CI_JOB_ID"
    - sandbox discard
  artifacts:
    when: always
    paths: [sandbox-out]
