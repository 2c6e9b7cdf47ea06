-- Follows check.lua where the latencies of several runs are to be pooled: each in microseconds, with its count.
local report_checks = done

function done(summary, latency, requests)
  report_checks()
  local file = io.open("samples.tsv", "w")
  for place = 1, #latency do
    file:write(string.format("%d\t%d\n", latency(place)))
  end
  file:close()
end
