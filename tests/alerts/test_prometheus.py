import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from babysit.alerts.prometheus import MetricsFile, render_metrics
from babysit.model.errors import BabysitError
from babysit.model.report import Report
from tests.support.watching import NAN_LOG, configure, monitor_of


def test_prometheus_reads_it_whatever_the_run_is_called(workspace):
    configure(workspace)
    workspace.write('a"b\\c.log', NAN_LOG)
    families = text_string_to_metric_families(render_metrics([monitor_of(workspace).tick()]))
    samples = {family.name: family.samples for family in families}
    assert samples["babysit_run_status"][0].value == 2
    assert samples["babysit_step"][0].labels == {"project": str(workspace.root), "run": 'a"b\\c'}
    assert str(samples["babysit_train_loss"][0].value) == "nan"
    assert [sample.labels["rule"] for sample in samples["babysit_findings"]] == ["loss-nan"]
    assert [sample.labels["state"] for sample in samples["babysit_run_state"] if sample.value] == ["failed"]
    assert "babysit_epoch" not in samples


def test_the_file_is_replaced_whole_and_a_lost_folder_is_only_a_note(tmp_path):
    path = tmp_path / "textfile" / "babysit.prom"
    path.parent.mkdir()
    MetricsFile(path).update([Report(time=100)])
    metrics = MetricsFile(path)
    with path.open() as reader:
        assert metrics.update([Report(time=200)]) is None
        assert " 100\n" in reader.read() and " 200\n" in path.read_text()
    assert list(path.parent.iterdir()) == [path]
    shutil.rmtree(path.parent)
    assert "cannot write" in metrics.update([Report(time=300)])


@pytest.mark.parametrize("name, why", [("no/m.prom", "no folder"), ("train.log", "something else"), (".", "regular")])
def test_a_wrong_place_is_refused(tmp_path, name, why):
    (tmp_path / "train.log").write_text(NAN_LOG)
    with pytest.raises(BabysitError, match=why):
        MetricsFile(tmp_path / name)
