"""A long task that sends its own heartbeats, and cleans up when it is cancelled.

luigi-swf run --local --module luigi_swf.examples.task_cancel Export    # then press Ctrl-C
luigi --local-scheduler --module luigi_swf.examples.task_cancel Export --rows 3
python -m luigi_swf.examples.task_cancel    # launches on SWF, and cancels after 5 s
"""

import os
import time

import luigi

from luigi_swf import LuigiSwfExecutor, SwfHeartbeatCancel, config


class Export(luigi.Task, SwfHeartbeatCancel):
    rows = luigi.IntParameter(default=100)

    swf_heartbeat_timeout = 30

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(f"export-{self.rows}.txt")

    def run(self) -> None:
        draft = f"{self.output().path}.draft"
        with open(draft, "w") as out:
            for row in range(self.rows):
                self.heartbeat()
                if self.cancel_requested:
                    os.remove(draft)
                    print(f"Cancelled at row {row}; removed {draft}")
                    self.ack_cancel()
                    return
                out.write(f"row {row}\n")
                time.sleep(0.2)
        os.replace(draft, self.output().path)


if __name__ == "__main__":
    execution = LuigiSwfExecutor(config.domain(), "unspecified", Export()).execute()
    try:
        outcome = execution.wait(timeout=5)
    except TimeoutError:
        execution.request_cancel()
        outcome = execution.wait()
    print(outcome.status)
