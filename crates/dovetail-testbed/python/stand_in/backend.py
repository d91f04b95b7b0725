"""moto itself, on a loopback port, with the network, role and queue that a cluster needs."""

from typing import Any

import boto3
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import ClientError, ParamValidationError
from moto.server import ThreadedMotoServer

from .model import AwsError, Json, Settings, tag_list


class Moto:
    def __init__(self, settings: Settings) -> None:
        server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        session = boto3.Session("testing", "testing", region_name=settings.region)
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        config = Config(retries={"total_max_attempts": 1}, proxies={}, read_timeout=300)
        self._clients: dict[str, Any] = {
            service: session.client(service, endpoint_url=endpoint, config=config)
            for service in ("ec2", "iam", "sqs")
        }
        self._profiles: dict[str, Json] = {}
        zones = self.call("ec2", "DescribeAvailabilityZones", {})["AvailabilityZones"]
        self.zone_ids: dict[str, str] = {zone["ZoneName"]: zone["ZoneId"] for zone in zones[:3]}
        self._create_network(settings.cluster)
        role = {"RoleName": settings.node_role, "AssumeRolePolicyDocument": "{}"}
        self.call("iam", "CreateRole", role)
        self.queue_url: str = self.call("sqs", "CreateQueue", {"QueueName": settings.cluster})[
            "QueueUrl"
        ]

    def call(self, service: str, action: str, request: Json) -> Json:
        if service not in self._clients:
            raise AwsError("InvalidAction", f"the stand-in lacks {service}:{action}")
        if service == "iam" and not action.startswith(("Get", "List")):
            self._profiles.clear()
        try:
            result: Json = getattr(self._clients[service], xform_name(action))(**request)
        except ParamValidationError as error:
            raise AwsError("InvalidParameterValue", str(error)) from error
        except ClientError as error:
            detail, metadata = error.response["Error"], error.response["ResponseMetadata"]
            code = detail.get("QueryErrorCode") or detail["Code"]
            raise AwsError(code, detail.get("Message") or "", metadata["HTTPStatusCode"]) from error
        del result["ResponseMetadata"]
        return result

    def instance_profile(self, name: str) -> Json:
        """Remembered until IAM changes, since a launch asks once for each of its templates."""
        if name not in self._profiles:
            reply = self.call("iam", "GetInstanceProfile", {"InstanceProfileName": name})
            self._profiles[name] = reply["InstanceProfile"]
        return self._profiles[name]

    def _create_network(self, cluster: str) -> None:
        def discoverable(resource_type: str) -> Json:
            tags = tag_list({"karpenter.sh/discovery": cluster})
            return {"TagSpecifications": [{"ResourceType": resource_type, "Tags": tags}]}

        vpc = self.call("ec2", "CreateVpc", {"CidrBlock": "10.0.0.0/16"})["Vpc"]["VpcId"]
        for index, zone in enumerate(self.zone_ids):
            subnet = {
                "VpcId": vpc,
                "AvailabilityZone": zone,
                "CidrBlock": f"10.0.{index * 32}.0/19",
            }
            self.call("ec2", "CreateSubnet", subnet | discoverable("subnet"))
        group = {"VpcId": vpc, "GroupName": "nodes", "Description": "nodes"}
        self.call("ec2", "CreateSecurityGroup", group | discoverable("security-group"))
