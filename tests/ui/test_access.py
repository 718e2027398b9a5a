import http.client
import json
from urllib.parse import urlencode

import psutil
from harness import DOMAIN, events


def ask(ui, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", ui.port)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_the_token_the_host_and_the_origin_are_checked(project, dashboard):
    project.pipeline("class Root(Step): pass")
    project.write("luigi.cfg", "[swfscheduler]\nui-url=https://swf.example.test/ops/\n")
    project.server()
    execution = project.launch("Root")
    ui = dashboard("--domain", DOMAIN)
    cancel = f"/api/cancel?{urlencode({'workflow': execution.workflowId, 'run': execution.runId})}"

    listening = [c for c in psutil.Process(ui.process.pid).net_connections() if not c.raddr]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    assert ask(ui, "/").status == ask(ui, "/?token=wr%C3%B6ng").status == 403
    assert ask(ui, "/api/executions").status == ask(ui, "/api/session").status == 401
    assert ask(ui, f"/?token={ui.token}", Host="elsewhere.test").status == 403
    assert ask(ui, "/static/../web.py").status == 403
    welcome = ask(ui, f"/?token={ui.token}", Host="swf.example.test")
    cookie, *attributes = welcome.getheader("Set-Cookie").split("; ")
    assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(attributes)
    assert welcome.getheader("Location") == "./"
    assert f"https://swf.example.test/ops/?token={ui.token}" in ui.process.output()
    assert "default-src 'none'" in ask(ui, "/", Cookie=cookie).getheader("Content-Security-Policy")
    assert ask(ui, "/api/executions", Cookie=cookie, Host="localhost:9000").status == 200
    assert ask(ui, "/api/executions", Cookie=cookie, Host="elsewhere.test").status == 403
    assert "names no run" in ask(ui, "/api/execution?workflow=Root", Cookie=cookie).text

    session = ask(ui, "/api/session", Cookie=cookie)
    xsrf, xsrf_cookie = json.loads(session.text)["xsrf"], session.getheader("Set-Cookie")
    proof = {"Cookie": f"{cookie}; {xsrf_cookie.partition(';')[0]}", "X_XSRFToken": xsrf}
    assert ask(ui, cancel, **proof).status == 404
    assert ask(ui, cancel, "POST", X_XSRFToken=xsrf).status == 401
    assert ask(ui, cancel, "POST", Cookie=cookie).status == 403
    foreign = ask(ui, cancel, "POST", **proof, Origin="http://127.0.0.1:1")
    assert foreign.status == 403 and "set ui-url" in foreign.text
    assert not events(execution, "WorkflowExecutionCancelRequested")
    assert ask(ui, cancel, "POST", **proof, Origin="https://swf.example.test").status == 200
    assert events(execution, "WorkflowExecutionCancelRequested")
    assert ui.process.output().count(ui.token) == 2

    taken = project.cli("ui", "--domain", DOMAIN, "--port", str(ui.port))
    assert taken.returncode == 2 and f"cannot listen on port {ui.port}" in taken.stdout


def test_a_bad_ui_url_is_named(project):
    project.write("luigi.cfg", "[swfscheduler]\nui-url=swf.example.test\n")
    done = project.cli("ui", "--domain", DOMAIN)
    assert done.returncode == 2 and "ui-url must be an http(s) address" in done.stdout
