-- Write each latency in microseconds with its count, so that runs can be pooled. This is appended to check.lua.
local report_checks = done

function done(summary, latency, requests)
  report_checks()
  local file = io.open("samples.tsv", "w")
  for place = 1, #latency do
    file:write(string.format("%d\t%d\n", latency(place)))
  end
  file:close()
end
