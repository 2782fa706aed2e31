-- Seata files in a folder, through the real commands.

local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local seata = require "spec.support.seata"

local task, SAGAS = seata.task, process.ROOT .. "/sagas"

local function file_of(name, states)
  return json.decode(seata.bundle(states, nil, { Name = name })).files["main.json"]
end

local function node(id, kind, x, fields)
  return {
    id = "n" .. id,
    stateId = id,
    stateType = kind,
    x = x,
    y = 100,
    size = "110*48",
    stateProps = fields,
  }
end

local function edge(from, to, fields)
  return { source = "n" .. from, target = "n" .. to, stateProps = fields }
end

describe("a Seata file", function()
  after_each(process.clean_up)

  it("runs with a misspelt service in its module, of which `check` warns", function()
    local mock = http.mock()
    local folder = process.folder {
      ["m.json"] = file_of("m", { A = task "a" }),
      ["lib/seata/m.lua"] = "return { services = { aip = {}, inventory = {} } }",
    }
    assert.matches(
      "state 'A' calls 'api', but its module has options only for 'aip'\n$",
      folder:skald({ "check", "m.json" }).out
    )
    assert.equal("completed", folder:json({ "run", "m.json", "--service=api=" .. mock.url }).status)
  end)

  it(
    "is served, reloaded with the machines that it calls, and recovered after a SIGKILL",
    function()
      local mock = http.mock()
      local folder = process.folder {
        ["s/parent.json"] = "\xef\xbb\xbf" .. file_of("父", {
          A = { Type = "SubStateMachine", StateMachineName = "child", Next = "B" },
          B = task "b",
        }):gsub(",", ",\r\n"),
        ["s/other-name.json"] = file_of("child", { A = task "old" }),
        ["s/input.json"] = '{"not":"a machine"}',
      }
      local function serve() return folder:listen { "serve", "s", "--service", "api=" .. mock.url } end
      local function start(server, query)
        return http.request(server.port, "POST", "/v1/sagas/%E7%88%B6/runs" .. query).json
      end
      mock:on("/old", "hold", 200)
      local server = serve()
      local id = start(server, "").id
      mock:await_call "/old"
      folder:write("s/other-name.json", file_of("child", { A = task "new" }))
      server:await_output "saga '父' is now version"
      assert.equal("completed", start(server, "?wait=30s").status)
      server:stop "sigkill"
      assert.equal(
        "completed",
        http.get(serve().port, "/v1/runs/" .. id .. "?wait=30s").json.status
      )
      assert.same(
        { "old new b old b", mock.requests[1].key },
        { mock:trail(), mock.requests[4].key }
      )
    end
  )

  it("may have its extension in capitals", function()
    local folder = process.folder { ["A.JSON"] = file_of("a", { A = { Type = "Succeed" } }) }
    assert.matches("ok +./A.JSON", folder:skald({ "check", "." }).out)
  end)

  it("from the older designer runs, with the Catch that overlaps its task", function()
    local mock = http.mock()
    local drawing = {
      nodes = {
        node("Start", "Start", 0, { StateMachine = { Name = "drawn" } }),
        node("Pick", "Choice", 200),
        node("Pay", "ServiceTask", 400, task "pay"),
        node("Catch", "Catch", 450),
        node("Refund", "Compensation", 600, task "refund"),
        node("Back", "CompensationTrigger", 800),
        node("Fail", "Fail", 1000, { ErrorCode = "NO" }),
      },
      edges = {
        edge("Start", "Pick"),
        edge("Pick", "Fail", { Default = true }),
        edge("Pick", "Pay", { Expression = "[n] > 0" }),
        edge("Pay", "Refund"),
        edge("Catch", "Back", { Exceptions = { "java.lang.Throwable" } }),
        edge("Back", "Fail"),
      },
    }
    mock:on("/pay", 500)
    local folder = process.folder { ["d.json"] = json.encode(drawing) }
    local run, status =
      folder:json { "run", "d.json", "--input", '{"n":1}', "--service", "api=" .. mock.url }
    assert.same(
      { 1, "compensated UN/SU", "pay refund" },
      { status, seata.statuses(run), mock:trail() }
    )
    assert.matches(
      "Pay +api.pay.*→ Back +catch java.lang.Throwable.*→ Refund +compensation",
      folder:skald({ "graph", "d.json" }).out
    )
  end)

  it("has its holes named by check", function()
    local back = { { Exceptions = { "java.lang.Throwable" }, Next = "Back" } }
    local function sound(a, b)
      local states = {
        A = task("a", { CompensateState = "U", Catch = back, Next = "B" }),
        B = task("b", { Catch = back }),
        U = task "u",
        Back = { Type = "CompensationTrigger" },
      }
      for name, change in pairs { A = a, B = b } do
        for field, value in pairs(change) do
          states[name][field] = value
        end
      end
      return process.folder({ ["m.json"] = file_of("m", states) }):skald { "check", "m.json" }
    end
    assert.equal(0, sound().status)
    for warning, changes in pairs {
      ["'A' has the compensation 'U', which no Catch or trigger ever starts"] = {
        { Catch = "" },
        { Catch = "" },
      },
      ["'B' has no Catch that leads to a trigger"] = { {}, { Catch = "" } },
      ["'A' can fail without throwing, and then flows on to success"] = {
        { Status = { "#root == false", "FA" } },
      },
      ["'B' is an update with no compensation"] = { {}, { IsForUpdate = true } },
      ["'A' has the CompensateState 'V', which does not exist"] = { { CompensateState = "V" } },
      ["'A' is asynchronous, so its compensation can arrive before it"] = { { IsAsync = true } },
      ["'B' has the key 'next', which means nothing; did you mean 'Next'?"] = { {}, { next = "A" } },
      ["'B' has a Collection with no '$.'"] = {
        {},
        { Loop = { Collection = "[x]", Parallel = 1 } },
      },
      ["'B' names the exception 'Exception' without its package"] = {
        {},
        { Catch = { { Exceptions = { "Exception" }, Next = "Back" } } },
      },
      ["'B' calls the machine 'x', which is not in its folder"] = {
        {},
        { Type = "SubStateMachine", StateMachineName = "x" },
      },
    } do
      local checked = sound(changes[1], changes[2])
      assert.equal(1, checked.status)
      assert.matches("m.json:1: state " .. warning, checked.out, nil, true)
    end
  end)

  it("with a hole is found wrong by verify", function()
    local folder = process.folder()
    process.run("cp", { "-r", SAGAS, folder.path })
    folder:write(
      "sagas/seata_payment.json",
      (folder:read("sagas/seata_payment.json"):gsub('"CompensateState": "Refund",', ""))
    )
    local report = folder:json { "verify", "sagas/seata_payment.json", "--time=5m", "--random=0" }
    assert.matches(
      "step 'flow[3].Charge' changes 'channel', and has no compensator",
      report.findings[1].why,
      nil,
      true
    )
  end)

  it("of the payment example passes its drill", function()
    local report, status =
      process.folder():json { "drill", SAGAS .. "/seata_payment.json", "--runs=2", "--delay=100ms" }
    assert.same({ 0, 0 }, { status, report.skip })
  end)
end)
