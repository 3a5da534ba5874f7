# pytorch/executorch's habits, as a .github/pickwick.yml. See docs/release-managers/from-pytorchbot.md.
# For `@pytorchbot …` to reach Pickwick, run the server with BOT_MENTIONS=pytorchbot.

labels:
  # check-labels.yml comments and never fails. `require` makes the label a condition.
  mode: advise
  ignore_bots: false
  prefix: "release notes:"
  # The second is the base of a ghstack PR.
  branches: [main, "gh/**/base"]
  policy_url: https://github.com/pytorch/pytorch/wiki/PyTorch-AutoLabel-Bot#why-categorize-for-release-notes-and-how-does-it-work
  allow: ["module: *", "partner: *"]
  # From .github/labeler.yml. Its `ciflow/trunk` rule is left out: that label starts CI, and these
  # rules apply to anyone's PR.
  auto:
    - label: "module: arm"
      paths:
        - backends/arm/**
        - examples/arm/**
        - docs/source/backends/arm-*/**
        - docs/source/embedded-arm-ethos-u.md
        - docs/source/android-arm-vgf.md
        - docs/source/arm-delegate-runtime-build.svg

picks:
  branches: ["release/*"]
  categories: [regression, critical, fixnewfeature, docs, release, examples, testci]
  require_category: true
  recommend_fixes: [regression, critical, fixnewfeature]

releases:
  tracker_label: release tracker

ci:
  mode: all
  incident_label: "ci: sev"
  stable_branch: viable/strict
  # What lintrunner writes in a log. The errors of the usual tools are found without this.
  error_patterns: [">>> Lint for *", "Error (*) *", "Warning (*) *"]
  links:
    - title: Artifacts and test results on the HUD
      url: https://hud.pytorch.org/pr/{repo}/{number}
    - title: Docs preview, once the docs job has finished
      url: https://docs-preview.pytorch.org/{repo}/{number}/index.html
  references:
    - pattern: "Differential Revision: D{id}"
      url: https://www.internalfb.com/diff/D{id}
      notice: "This pull request was **exported** from Phabricator, as [D{id}]({url})."

# Meta's bot takes signatures on its own site, and they do not carry over. Use one of the two.
cla:
  document: https://code.facebook.com/cla
