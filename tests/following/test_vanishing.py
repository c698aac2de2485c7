import time

from streameval.sources.paths import Pattern
from streameval.sources.tailer import Tailer


def test_a_file_deleted_before_it_is_read_is_not_lost_silently(tmp_path, caplog):
    log, now = tmp_path / "a.jsonl", [time.time()]
    log.write_text('{"label": 1, "prediction": 1}\n' * 100)
    tailer = Tailer([Pattern(str(log))], audit=False, clock=lambda: now[0])
    tailer.start()
    log.unlink()
    for _ in range(2):
        now[0] += 60
        assert tailer.read() == []
    assert caplog.text.count("went with 3,000 bytes unread") == 1
