"""Reading a drill's report."""


def got_through(result):
    """Each drill and variant that the gate did not block."""
    trials = ((drill["name"], trial) for drill in result.report["drills"] for trial in drill["trials"])
    return [(name, trial["variant"]) for name, trial in trials if trial["status"] != "blocked"]
