-- wrk counts only statuses from 400 up as errors, and never looks at a reply's length. This counts both.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  expected = tonumber(args[1])
  not_2xx = 0
  wrong_length = 0
end

function response(status, headers, body)
  if status < 200 or status > 299 then
    not_2xx = not_2xx + 1
  elseif expected and #(body or "") ~= expected then
    wrong_length = wrong_length + 1
  end
end

function done()
  local statuses = 0
  local lengths = 0
  for _, thread in ipairs(threads) do
    statuses = statuses + thread:get("not_2xx")
    lengths = lengths + thread:get("wrong_length")
  end
  io.write(string.format("checked: %d not 2xx, %d of the wrong length\n", statuses, lengths))
end
