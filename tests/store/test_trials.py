from pathlib import Path

import pytest

from acoustic_plda.store.trials import read_trials


@pytest.mark.parametrize(
    "content",
    [
        "enroll,test,is_target\nm,s,True\nm,t,False\n",
        "enroll,test,key\nm,s,tgt\nm,t,imp\n",
        "Enroll,Test,Target?\nm,s,Y\nm,t,N\n",
        "enroll test is-target\nm s 1\nm t 0\n",
        "modelid\tsegment\tside\ttargettype\nm\ts\ta\ttarget\nm\tt\ta\tnontarget\n",
        "modelid segment side targettype\nm s a target\nm t a nontarget\n",
    ],
)
def test_the_headers_of_other_tools(content):
    Path("trials").write_text(content)
    trials = read_trials(Path("trials"), strict=True)
    assert (trials.enroll_names, trials.test_names, trials.target.tolist()) == (["m"], ["s", "t"], [1, 0])


def test_is_target_wins_over_a_label_which_is_then_named(caplog):
    Path("trials").write_text("enroll,test,label,is_target\nm,s,anna,1\n")
    assert read_trials(Path("trials")).target.tolist() == [1]
    assert "label are not used" in caplog.text


@pytest.mark.parametrize("last_line", ["Total,,2", "```"])
def test_a_last_line_that_is_no_trial_is_left_out(last_line):
    Path("trials").write_text(f"enroll,test,target\nm,s,1\nm,t,1\n{last_line}\n")
    assert read_trials(Path("trials")).test_names == ["s", "t"]
