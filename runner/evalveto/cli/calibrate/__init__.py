"""`evalveto calibrate`: the judge's verdicts on what people have labelled, and how well they agree."""
