-- What SIGKILL cannot show: a loss of power, and writes, syncs and allocations failing, at one point
-- of a run after another. EVERY_POINT=1 leaves none out.

local process = require "spec.support.process"
local project = require "spec.support.project"

local SAGA = [[return saga "test" {
  simple("a", { action = function(ctx) return api:post("/a", ctx.input.lines) end }),
  simple("b", { action = function(ctx) return api:post("/b", ctx.results.a) end }), simple "z" }]]
local BODIES = { ["/a"] = '[{"price":19.99,"sku":"x"}]', ["/b"] = '{"fees":[1,2],"id":"é"}' }
local INPUT = ('--input={"lines":%s}'):format(BODIES["/a"])
local ORDER = { ["/a"] = 1, ["/b"] = 2, ["/z"] = 3, ["/undo-b"] = 4, ["/undo-a"] = 5 }
local AT_ONCE = 12 -- a failed commit is tried again after a second

local function begin(fault, point)
  local p = project.new(SAGA)
  p.mock:on("/z", 400)
  p.mock:on("/a", { 200, BODIES["/b"] })
  local library = fault == "malloc" and "failing_malloc" or "fragile_vfs"
  local env = process.preloading(library, { FAULT = fault, FAULT_AT = point })
  p.first, p.point = p:spawn_run { "--key=k", INPUT, env = env }, ("%s %d"):format(fault, point)
  return p
end

-- A call is an acknowledgement of all that came before it, and so is a line that was printed.
local function find_loss(p)
  local calls_before, run = #p.mock.requests, p:run { "--key=k", INPUT }
  local reached, keys, told = 0, {}, p.first.out:match "^test (%S+)"
  for _, call in ipairs(p.mock.requests) do
    keys[call.path] = keys[call.path] or call.key
    if call.headers["saga-run"] ~= run.id then return "the run was lost" end
    if call.key ~= keys[call.path] then return "a key has changed" end
    if call.body ~= (BODIES[call.path] or "{}") then return "a body was " .. call.body end
    if call.path ~= "/undo-z" and ORDER[call.path] < reached then
      return "it went back to " .. call.path
    end
    reached = ORDER[call.path] or reached
  end
  if told and told ~= run.id then return "the start was lost" end
  if p.first.out:find "compensated in" and #p.mock.requests > calls_before then
    return "the end was lost"
  end
  if run.status ~= "compensated" or reached ~= 5 then return "it has not ended" end
  if p.folder:sql("skald.db", "pragma integrity_check") ~= "ok" then
    return "the file is damaged"
  end
end

-- Returns how many points there were, and what went wrong at them.
local function try_points(fault, stride)
  local tried, losses = 0, {}
  stride = os.getenv "EVERY_POINT" and 1 or stride
  repeat
    local batch, is_over = {}, false
    for i = 1, AT_ONCE do
      batch[i] = begin(fault, (tried + i - 1) * stride + 1)
    end
    for _, p in ipairs(batch) do
      is_over = not p.first:wait().err:find "struck" or is_over
      if fault == "malloc" then
        assert.is_true(is_over or p.first.err:find "skald: out of memory" ~= nil, p.point)
      elseif not fault:find "^power" then
        assert.is_true(p.first.status <= 4, p.point .. p.first.err)
      end
      local loss = not is_over and find_loss(p)
      losses[#losses + 1], tried =
        loss and p.point .. ": " .. loss or nil, tried + (is_over and 0 or 1)
    end
    process.clean_up()
  until is_over
  return tried, losses
end

describe("nothing that was acknowledged is lost", function()
  after_each(process.clean_up)

  for fault, stride in pairs {
    power_before = 1,
    power_after = 1,
    power_torn = 1,
    sync = 1,
    write = 7,
    allocation = 127, -- of SQLite's
    malloc = not process.IS_SANITIZED and 97 or nil, -- anyone's, which must end the process
  } do
    it("by the fault " .. fault, function()
      local tried, losses = try_points(fault, stride)
      assert.same({}, losses)
      assert.is_true(tried >= 10, tried)
    end)
  end

  it(
    "except on a disk that only pretends to sync, which shows that a loss would be seen",
    function() assert.matches("was lost", table.concat(select(2, try_points("power_unsynced", 1)))) end
  )

  it("on a disk that is really full", function()
    local p = project.new [[return saga "test" { saga.wait "w" {}, simple "a" }]]
    p.folder:write("small/here", "")
    local mounting =
      'mount -t tmpfs -o size=3m none small; head -c 2000000 /dev/zero >small/ballast; exec "$@"'
    local server =
      p:serve { "--db=small/skald.db", under = { "unshare", "-rm", "sh", "-ec", mounting, "sh" } }
    local ids = {}
    repeat
      local reply = p:start { padding = ("x"):rep(5000) }
      ids[#ids + 1] = reply.json.id
    until reply.status ~= 202
    server:await_output "disk is full"
    assert.equal(#ids, #p:get("/v1/runs?limit=1000").runs)
    assert(os.remove(("/proc/%d/cwd/small/ballast"):format(server.pid)))
    for _, id in ipairs(ids) do
      assert.equal("completed", p:post("runs/" .. id .. "/signals/w?wait=60s", {}).json.status)
    end
    assert.is_true(#ids > 5)
  end)
end)
