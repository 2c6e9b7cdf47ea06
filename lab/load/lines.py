"""The lines that ab, siege and wrk print, in the order in which they print them."""

import re

# A whole number may run straight into the next line's label, because pasted text can lose its line ends.
_INT = r"(\d{1,15})(?:(?![\w]|[.,]\d)|(?=[A-Z][A-Za-z]{3}|Non-))"
_NUM = r"(\d{1,15}(?:[.,]\d{1,9})?)(?![\d]|[.,]\d)"
# A rate must have its two decimals. With fewer, the text was cut in the middle of the number.
_UNCUT = r"(?<=[.,]\d\d)"
_TIME = r"(\d{1,15}(?:\.\d{1,9})?)(us|ms|s|m|h)\b"
MS_PER = {"us": 0.001, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}

_LINES = {
    "ab": {
        "banner": r"This is ApacheBench",
        "start": r"Benchmarking \S{1,300} \(be patient\)",
        "error": r"(?:^|\.\.\.)((?:apr_\w{1,30}(?:\(\))?|socket|connect)\b[^\n]{0,200}\(\d+\)"
        r"|Test aborted after \d+ failures)",
        "software": r"Server Software:",
        "host": r"Server Hostname: ?([\w.:-]{1,255}?)(?=\s|Server Port|$)",
        "port": rf"Server Port: ?{_INT}",
        "path": r"Document Path:(?: ?((?:/|http)\S{0,2000}?)(?=\s|Document Length|$))?",
        "length": rf"Document Length: ?{_INT}",
        "concurrency": rf"Concurrency Level: ?{_INT}",
        "seconds": rf"Time taken for tests: ?{_NUM}",
        "complete": rf"Complete requests: ?{_INT}",
        "failed": rf"Failed requests: ?{_INT}",
        "write_errors": rf"(?:Write|Broken pipe) errors: ?(?:{_INT})?",
        "non_2xx": rf"Non-2xx\sresponses: ?(?:{_INT})?",
        "kept_alive": rf"Keep-Alive requests: ?{_INT}",
        "transferred": rf"Total transferred: ?{_INT}",
        "body": r"Total (?:body sent|POSTed|PUT):",
        # Old versions print no unit, nor does -w.
        "rps": rf"Requests per second: ?{_NUM}(?: ?(\[#/sec\])|{_UNCUT}(?=$| ?Transfer rate| \|| req))",
        "table": r"Percentage of the requests served",
        **{f"p{percent}": rf"(?<![\d.]){percent}% {_INT}" for percent in (50, 90, 99)},
        "gave_up": rf"Total of {_INT} requests completed",
    },
    "siege": {
        "banner": r"^SIEGE \d",
        "clients": rf"Preparing {_INT} concurrent users",
        "start": r"The server is now under siege",
        "error": r"(siege aborted due to excessive socket failure)",
        "complete": rf'(?:Transactions: ?(?=\d+ (?:hits|\|))|"transactions": ?){_INT}',
        "seconds": rf'(?:Elapsed time|"elapsed_time"): ?{_NUM}',
        "megabytes": rf'(?:Data transferred|"data_transferred"): ?{_NUM}',
        "rps": rf'(?:Transaction rate|"transaction_rate"): ?{_NUM}',
        "concurrency": rf'(?:Concurrency|"concurrency"): ?{_NUM}',
        "successful": rf'(?:Successful transactions|Status code 200|"successful_transactions"): ?{_INT}',
        "failed": rf'(?:Failed transactions|"failed_transactions"): ?{_INT}',
    },
    "wrk": {
        "start": r"(?:Running \S{1,20} test @|Making \d+ requests to)(?: \[?(https?://[^\s\]]{1,2000}))?",
        "concurrency": rf"\d threads and {_INT} connections",
        **{f"p{percent}": rf"(?<![\d.]){percent}(?:\.000)?% {_TIME}" for percent in (50, 90, 99)},
        "complete": rf"(?<![\d.,]){_INT} requests in {_TIME},",
        "failed": rf"Socket\serrors:(?:\sconnect\s{_INT},\sread\s{_INT},\swrite\s{_INT},\stimeout\s{_INT})?",
        "non_2xx": rf"Non-2xx\sor\s3xx\sresponses: ?(?:{_INT})?",
        "rps": rf"Requests/sec: ?{_NUM}{_UNCUT}",
        "error": r"^(unable to (?:connect to|resolve) [^\n]{1,200})",
    },
}
# A line's rank is its place in the order in which its tool prints.
PATTERNS = [
    (tool, rank, name, re.compile(pattern, re.MULTILINE))
    for tool, lines in _LINES.items()
    for rank, (name, pattern) in enumerate(lines.items())
]
