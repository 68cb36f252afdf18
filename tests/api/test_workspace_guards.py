"""Links cannot lead round a workspace's rules, and the archive's switch is obeyed."""

import pytest

from support.turns import SPELLINGS, work_session
from token_budget import FileError, Workspace, compact_messages, read_excerpt


@pytest.fixture
def served(tmp_path):
    (project := tmp_path / "project").mkdir()
    return Workspace(project=project, roots=(project,), archive=True)


def test_a_link_does_not_lead_out_of_the_roots(served, tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    (served.project / "inside.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(FileError, match="outside the allowed roots"):
        read_excerpt(path="inside.txt", workspace=served)


@pytest.mark.parametrize(("link", "target"), [(".env", "settings.txt"), ("settings.txt", ".env")])
def test_a_secret_file_is_known_by_either_end_of_a_link(served, link, target):
    (served.project / target).write_text("KEY=1")
    (served.project / link).symlink_to(target)
    with pytest.raises(FileError, match="holds secrets"):
        read_excerpt(path=link, workspace=served)


def test_with_the_archive_switched_off_nothing_is_stored_or_promised(served):
    served.data_folder.mkdir(parents=True)
    served.config_path.write_text("[archive]\nenabled = false\n")
    request = SPELLINGS["openai-chat"](None, work_session())
    reply = compact_messages(request=request, budget_tokens=1_500, archive=True, workspace=served)
    assert reply.steps
    assert "recall" not in str(reply.request)
    assert list(served.data_folder.iterdir()) == [served.config_path]
