"""A pipeline that cannot be forked, and takes a second to import."""

import threading
import time

import pipelines

threading.Thread(target=threading.Event().wait, daemon=True).start()
time.sleep(1)


class Tenth(pipelines.Small):
    def run(self):
        time.sleep(0.1)
        super().run()


class Threaded(pipelines.FanOut):
    swf_wf_reuse_process = True

    def requires(self):
        return [Tenth(n) for n in range(self.n)]
