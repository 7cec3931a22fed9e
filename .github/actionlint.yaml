paths:
  "**/*.yml":
    ignore: ['unexpected key "queue" for "concurrency" section'] # GitHub has it; actionlint 1.7.12 is older
