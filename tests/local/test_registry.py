import pytest
from local.swf_driver import EngineDriver, refused, schedule


@pytest.mark.parametrize("kind", ["Activity", "Workflow"])
def test_the_life_of_a_type(swf, kind):
    name = {"name": "n", "version": "1"}
    reference = {f"{kind.lower()}Type": name}

    def call(verb):
        return swf.in_domain(f"{verb}{kind}Type", **reference)

    swf.in_domain(f"Register{kind}Type", **name, defaultTaskPriority="5")
    registered = call("Describe")
    assert registered == {
        "typeInfo": {**reference, "status": "REGISTERED", "creationDate": swf.now},
        "configuration": {"defaultTaskPriority": "5"},
    }
    with refused("TypeNotDeprecatedFault"):
        call("Delete")
    with refused("TypeAlreadyExistsFault"):
        call("Undeprecate")
    call("Deprecate")
    with refused("TypeDeprecatedFault"):
        call("Deprecate")
    with refused("TypeAlreadyExistsFault"):
        swf.in_domain(f"Register{kind}Type", **name)
    call("Undeprecate")
    assert call("Describe") == registered
    call("Deprecate")
    call("Delete")
    with refused("UnknownResourceFault"):
        call("Describe")


def test_types_are_listed_by_name_in_pages(swf):
    for name in ("c", "a", "語" * 256, "b"):
        swf.in_domain("RegisterActivityType", name=name, version="語" * 64)

    def initials(**request):
        request.update(domain="d", registrationStatus="REGISTERED", maximumPageSize=2)
        pages = swf.pages("ListActivityTypes", **request)
        return "".join(i["activityType"]["name"][0] for page in pages for i in page["typeInfos"])

    assert initials() == "abcw語"
    assert initials(reverseOrder=True) == "語wcba"
    assert initials(name="b") == "b"


def test_a_deprecated_domain_starts_nothing_but_its_runs_go_on(swf):
    swf.decide(schedule())
    swf.call("DeprecateDomain", name="d")
    with refused("DomainDeprecatedFault"):
        swf.call("DeprecateDomain", name="d")
    with refused("DomainAlreadyExistsFault"):
        swf.register()
    with refused("UnknownResourceFault", "deprecated"):
        swf.start("other")
    assert swf.call("ListDomains", registrationStatus="REGISTERED") == {"domainInfos": []}
    assert swf.in_domain("ListWorkflowTypes", registrationStatus="REGISTERED")["typeInfos"] == []
    assert swf.poll_activity()["activityId"] == "a"
    swf.call("UndeprecateDomain", name="d")
    assert swf.call("DescribeDomain", name="d")["domainInfo"]["status"] == "REGISTERED"


def test_an_unknown_domain_is_named():
    with refused("UnknownResourceFault", "Unknown domain: d"):
        EngineDriver().poll_activity()
