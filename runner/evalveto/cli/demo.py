import click


@click.command()
def command() -> int:
    """Watch the gate block a bad change to the example app. Needs no key or network."""
    from evalveto.commands.demo import demo

    return demo()
