import os
import shutil
import subprocess
import sys
import threading

import chromadb
import pytest

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.vectors import folder

from ...samples import ROOT, Watched, everyday, found, written
from ...servers import IS_WINDOWS, on_posix, on_windows

QUERY = "mail my boss"
WRITER = """
import sys
from langchain_toolsearch import ToolIndex
from tests.samples import make
index = ToolIndex(path=sys.argv[1])
for batch in range(int(sys.argv[3])):
    index.add([make(f"{sys.argv[2]}_{batch}_{n}", "") for n in range(100)])
    print(batch, flush=True)
"""


def writer(path, prefix, batches):
    command = [sys.executable, "-c", WRITER, path, prefix, str(batches)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)


def test_a_kill_in_the_middle_of_writing_loses_no_finished_write(tmp_path):
    with writer(tmp_path, "k", 1_000) as process:
        # Past 1,000 records, where Chroma starts to write its graph to disk.
        for _ in range(11):
            process.stdout.readline()
        process.kill()
    model = Watched()
    index = ToolIndex(written("k", 11), path=tmp_path, embeddings=model)
    assert model.documents == []
    index.add(written("k", 13) + everyday())
    assert found(index, QUERY)[0] == "send_email"


def test_two_processes_can_write_to_one_path(tmp_path):
    with writer(tmp_path, "a", 6) as first, writer(tmp_path, "b", 6) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    model = Watched()
    ToolIndex(written("a", 6) + written("b", 6), path=tmp_path, embeddings=model)
    assert model.documents == []


def in_a_process(code, *arguments, prefix=()):
    start = "import sys\nfrom langchain_toolsearch import *\nfrom tests.samples import *\n"
    command = [*prefix, sys.executable, "-c", start + code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def large_original(tmp_path_factory):
    """Past 1,000 records, where Chroma rewrites its graph files for each further thousand."""
    path = tmp_path_factory.mktemp("large")
    ToolIndex(written("old", 19), path=path)
    return path


@pytest.fixture
def large(large_original, tmp_path):
    return shutil.copytree(large_original, tmp_path / "index")


def assert_whole(path, also=()):
    model = Watched()
    index = ToolIndex([*written("old", 19), *also], path=path, embeddings=model)
    assert model.documents == []
    index.add(everyday())
    assert found(index, QUERY)[0] == "send_email"
    assert not [*path.glob("toolsearch.draft"), *path.glob("toolsearch.ready")]


KILLED = """
import os
path, moment = sys.argv[1:]
def kill_at_move(event, arguments, moves=[]):
    if event == "os.rename" and len(moves.append(1) or moves) == int(moment):
        os.kill(os.getpid(), 9)
sys.addaudithook(kill_at_move)
ToolIndex(written("old", 19) + written("new", 2), path=path)
"""


@pytest.mark.parametrize(("move", "is_kept"), [(1, False), (2, True), (4, True)])
def test_a_kill_while_files_are_moved_leaves_the_index_as_before_or_as_after(large, move, is_kept):
    assert in_a_process(KILLED, large, move).returncode == (9 if IS_WINDOWS else -9)
    assert_whole(large, written("new", 2) if is_kept else ())


FULL = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
index = ToolIndex(written("old", 19), path=sys.argv[1])
try:
    index.add(written("new", 30))
except IndexUnavailableError as error:
    print(len(index), error)
"""


@on_posix
@pytest.mark.parametrize("room", [1_000, 1_500_000])
def test_a_write_that_does_not_fit_is_an_error_and_harms_nothing(large, room):
    largest = max(file.stat().st_size for file in large.rglob("*"))
    assert in_a_process(FULL, large, largest + room).stdout.startswith("1900 Writing the index")
    assert_whole(large)


@pytest.mark.parametrize("file", ["index_metadata.pickle", "data_level0.bin", "link_lists.bin"])
def test_a_folder_whose_graph_was_cut_short_is_made_again(large, file, caplog):
    [damaged] = large.rglob(file)
    os.truncate(damaged, damaged.stat().st_size // 2)
    assert len(ToolIndex(written("old", 19), path=large)) == 1_900
    assert "damaged" in caplog.text
    assert_whole(large)


READ_ONLY = """
model = Watched()
index = ToolIndex(everyday(), path=sys.argv[1], embeddings=model)
print(found(index, "mail my boss")[0], model.documents)
index.add([make("new")])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's setpriv")
def test_a_folder_that_cannot_be_written_opens_and_refuses_new_vectors(tmp_path):
    ToolIndex(everyday(), path=tmp_path)
    for each in [*tmp_path.rglob("*"), tmp_path]:
        each.chmod(0o555)
    # Root writes anywhere, unless it gives up that right.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = in_a_process(READ_ONLY, tmp_path, prefix=prefix)
    assert done.stdout == "send_email []\n"
    assert "folder you can write" in done.stderr


def test_other_files_and_collections_in_the_folder_are_left_as_they_are(tmp_path):
    with chromadb.PersistentClient(tmp_path) as client:
        client.create_collection("theirs").add(["a"], [[1.0, 0.0]])
    (tmp_path / "notes.txt").write_text("mine")
    ToolIndex(everyday(), path=tmp_path).prune()
    with chromadb.PersistentClient(tmp_path) as client:
        assert client.get_collection("theirs").query([[1.0, 0.0]])["ids"] == [["a"]]
        assert client.get_collection("tools").count() == 25
    assert (tmp_path / "notes.txt").read_text() == "mine"


@on_windows
@pytest.mark.parametrize("copy_of", [folder.snapshot, folder.transaction])
def test_a_database_that_chroma_closes_late_is_waited_for(tmp_path, copy_of):
    with copy_of(tmp_path) as copy:
        threading.Timer(0.5, (copy / "chroma.sqlite3").open("wb").close).start()
    assert not copy.exists()
