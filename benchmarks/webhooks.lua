-- For wrk, with one thread: send signed bodies in turn, each under a new delivery id.
-- Arguments: a file of "EVENT SIGNATURE BODY" lines, a prefix for the ids, seconds, the most requests.
local ffi = require("ffi")
ffi.cdef("typedef struct { long s, ns; } instant; int clock_gettime(int, instant *);")
local instant, MONOTONIC = ffi.new("instant"), 1

local function now()
  ffi.C.clock_gettime(MONOTONIC, instant)
  return tonumber(instant.s) + tonumber(instant.ns) / 1e9
end

local sender, prefix, seconds, most
local tails = {}

function setup(thread)
  sender = thread
end

function init(args)
  for line in io.lines(args[1]) do
    local event, signature, body = line:match("(%S+) (%S+) (.*)")
    tails[#tails + 1] = "\r\nHost: 127.0.0.1\r\nContent-Type: application/json"
      .. "\r\nX-GitHub-Event: " .. event .. "\r\nX-Hub-Signature-256: " .. signature
      .. "\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body
  end
  prefix, seconds, most = args[2], tonumber(args[3]), tonumber(args[4])
  -- wrk asks for one request to check its form, and does not send it.
  sent, acknowledged, first = -1, 0, now()
end

function request()
  -- Going quiet before wrk's own end leaves no request without its answer.
  if sent >= most or now() > first + seconds then
    return ""
  end
  sent = sent + 1
  return "POST /webhook HTTP/1.1\r\nX-GitHub-Delivery: " .. prefix .. sent .. tails[sent % #tails + 1]
end

function response(status)
  last = now()
  if status == 200 or status == 202 then
    acknowledged = acknowledged + 1
  end
end

function done(_, latency)
  print(string.format(
    '{"sent": %d, "acknowledged": %d, "seconds": %f, "p50": %f, "p99": %f, "wrk_cpu": %f}',
    sender:get("sent"), sender:get("acknowledged"), sender:get("last") - sender:get("first"),
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, os.clock()
  ))
end
