from . import command


def test_the_demo_reaches_the_second_git_server_and_labels_its_stand_in():
    done = command("demo")
    assert done.returncode == 0, done.stderr
    steps = [line.split()[0] for line in done.stdout.splitlines() if line[:1].isalpha()]
    assert steps[4:] == [
        "bound",
        "search",
        "found",
        "bound",
        "call",
        "result",
        "bound",
        "answer",
        "saved",
    ]
    assert "call     alt_1_git_log" in done.stdout and "post about tulips" in done.stdout
    assert "scripted stand-in" in done.stdout.splitlines()[0]
