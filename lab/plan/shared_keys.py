"""The types of the keys that both a workload and a plan can give. The plan's value counts."""

from typing import Annotated

from pydantic import Field

from lab.plan.choices import Firmware
from lab.plan.values import NUMBER, one_of, shaped

FileName = Annotated[str, Field(min_length=1, max_length=4096)]
UrlPath = Annotated[str, shaped(r"/[A-Za-z0-9._~/?&=%+,:@-]{0,500}", "a URL path such as /index.html")]
Port = Annotated[int, Field(ge=1, le=65535), NUMBER]
RamMib = Annotated[int, Field(ge=96, le=65536), NUMBER]
DataMib = Annotated[int, Field(ge=0, le=65536), NUMBER]
FirmwareName = Annotated[str, one_of(*Firmware)]
Interface = Annotated[str, shaped(r"enp1s0|ens([3-9]|1[0-9]|2[0-9])", "enp1s0, or one of ens3 to ens29")]
