import json
from email import message_from_string, policy

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from moto import mock_aws
from moto.core import DEFAULT_ACCOUNT_ID
from moto.ses.models import ses_backends

from luigi_swf._mail.delivery import deliver
from luigi_swf._mail.luigi_errors import ErrorEmail
from luigi_swf.notify import Email


@pytest.fixture(autouse=True)
def aws():
    with mock_aws():
        yield


@pytest.fixture
def sent_by_ses(configure):
    configure(email={"method": "ses"})
    boto3.client("ses").verify_email_identity(EmailAddress="luigi@example.com")
    return ses_backends[DEFAULT_ACCOUNT_ID]["us-east-1"].sent_messages


@pytest.fixture
def topic(configure):
    """A topic's ARN, and a function that reads what was published to it."""
    configure(email={"method": "sns"})
    sns, sqs = boto3.client("sns"), boto3.client("sqs")
    arn = sns.create_topic(Name="ops")["TopicArn"]
    url = sqs.create_queue(QueueName="ops")["QueueUrl"]
    queue = f"arn:aws:sqs:us-east-1:{DEFAULT_ACCOUNT_ID}:ops"
    sns.subscribe(TopicArn=arn, Protocol="sqs", Endpoint=queue)
    return arn, lambda: json.loads(sqs.receive_message(QueueUrl=url)["Messages"][0]["Body"])


def test_ses_gets_both_parts(sent_by_ses, event):
    assert deliver([(Email("ops@example.com"), event())], str) == []
    (sent,) = sent_by_ses
    mail = message_from_string(sent.raw_data, policy=policy.default)
    assert mail["Subject"] == "Task failed: Load(region=eu)"
    assert [part.get_content_subtype() for part in mail.iter_parts()] == ["plain", "html"]


def test_ses_gets_at_most_50_recipients_a_call(sent_by_ses, event):
    to = [f"user{n}@example.com" for n in range(60)]
    assert deliver([(Email(to), event())], str) == []
    assert [list(sent.destinations) for sent in sent_by_ses] == [to[:50], to[50:]]


def test_an_unverified_ses_sender_is_not_retried(sent_by_ses, event, clock):
    (problem,) = deliver([(Email("ops@example.com", sender="who@example.org"), event())], str)
    assert "SES: SendRawEmail was refused" in problem
    assert clock.now == 0


def test_throttling_is_retried(sent_by_ses, event, monkeypatch):
    real, faults = BaseClient._make_api_call, ["Throttling"]

    def throttled_once(client, operation, request):
        if faults:
            raise ClientError({"Error": {"Code": faults.pop()}}, operation)
        return real(client, operation, request)

    monkeypatch.setattr(BaseClient, "_make_api_call", throttled_once)
    assert deliver([(Email("ops@example.com"), event())], str) == []
    assert (len(sent_by_ses), faults) == (1, [])


def test_sns_gets_the_text_within_its_limits(topic, event, configure):
    arn, published = topic
    configure(email={"traceback_max_length": 10**6})
    huge = event(parameters=dict.fromkeys("abc", "é" * 40), traceback="é" * 200_000)
    assert deliver([(Email(arn), huge)], str) == []
    message = published()
    assert message["Subject"].isascii()
    assert len(message["Subject"]) < 100
    assert "OSError: disk full" in message["Message"]
    assert len(message["Message"].encode()) <= 262_144


def test_sns_refuses_a_mail_address(topic, event):
    assert "not a topic's ARN" in deliver([(Email("ops@example.com"), event())], str)[0]


def test_luigis_error_mail_goes_to_the_topic_and_ignores_owners(topic, event):
    arn, published = topic
    assert deliver([(ErrorEmail([arn, "jo@example.com"], frozenset()), event())], str) == []
    assert published()["Subject"] == "Luigi: Load(region=eu) FAILED. Host: worker-1"


@pytest.mark.parametrize("name", ["far", "far.fifo"])
def test_sns_publishes_in_the_topics_own_region(topic, event, name, monkeypatch):
    fifo = {"FifoTopic": "true"} if name.endswith("fifo") else {}
    far = boto3.client("sns", region_name="eu-west-1").create_topic(Name=name, Attributes=fifo)
    real, regions = BaseClient._make_api_call, []

    def noted(client, *call):
        regions.append(client.meta.region_name)
        return real(client, *call)

    monkeypatch.setattr(BaseClient, "_make_api_call", noted)
    assert deliver([(Email(far["TopicArn"]), event())], str) == []
    assert regions == ["eu-west-1"]
