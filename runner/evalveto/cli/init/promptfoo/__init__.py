"""`init --promptfoo`: a promptfoo config becomes a suite, once."""
