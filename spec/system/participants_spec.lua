local http = require "spec.support.http"
local process = require "spec.support.process"

local BANK = [==[
local saga = require "saga"
local function move(request, db, sign)
  db:run("update account set balance = balance + ?1 where id = ?2", sign * request.body.amount, request.path.id)
  local account = db:row("select balance from account where id = ?", request.path.id)
  if account.balance < 0 then saga.reject("insufficient_funds") end
  if request.query.crash then error "crashed" end
  return account
end
return saga.participant "bank" {
  schema = [[ create table account (id text primary key, balance integer); insert into account values ('李 雷', 100); ]],
  state = function(db) return db:rows "select * from account" end,
  undoes = { ["POST /accounts/{id}/credit"] = "POST /accounts/{id}/debit", ["POST /accounts/{id}/gift"] = false },
  ["POST /accounts/{id}/debit"] = function(request, db) return move(request, db, -1) end,
  ["POST /accounts/{id}/credit"] = function(request, db) return move(request, db, 1) end,
  ["POST /accounts/{id}/gift"] = function(request, db) return move(request, db, 1) end,
  ["POST /sql"] = function(request, db) return db:rows(table.unpack(request.body)) end,
  ["POST /spin"] = function(_, db) db:run "delete from account"; while true do end end,
  ["GET /sneaky"] = function(_, db) db:run "delete from account" end,
  --MORE
}]==]

describe("a Lua participant", function()
  local folder, server

  local function start(text)
    if text then folder:write("p/bank.lua", text) end
    server = folder:listen { "participants", "p" }
  end

  local function post(action, amount, key, phase, step)
    local headers = {
      ["Idempotency-Key"] = key,
      ["Saga-Run"] = "r",
      ["Saga-Step"] = step or "s",
      ["Saga-Phase"] = phase or "action",
    }
    return http.request(
      server.port,
      "POST",
      "/bank/accounts/%E6%9D%8E%20%E9%9B%B7/" .. action,
      { amount = amount },
      headers
    )
  end

  local function balance() return http.get(server.port, "/bank/_state").json[1].balance end

  before_each(function()
    folder = process.folder()
    start(BANK)
  end)
  after_each(process.clean_up)

  it("answers a repeated key with the stored reply, also after SIGKILL", function()
    assert.equal('{"balance":70}', post("debit", 30, '"k1"').body)
    post("debit", 5, "k2")
    server:stop "sigkill"
    start()
    assert.equal('{"balance":70}', post("debit", 30, "k1").body)
    assert.equal(65, balance())
  end)

  it("undoes a refused handler's writes, and repeats the refusal", function()
    local refused = post("debit", 150, "k1")
    assert.same(
      { 422, "insufficient_funds", 100 },
      { refused.status, refused.json.code, balance() }
    )
    post("gift", 100, "k2")
    assert.equal(refused.body, post("debit", 150, "k1").body)
  end)

  it("refuses a key that comes with another body", function()
    post("debit", 30, "k1")
    local reply = post("debit", 31, "k1")
    assert.same({ 422, "key_reused", 70 }, { reply.status, reply.json.code, balance() })
  end)

  it("compensates what succeeded, once", function()
    post("debit", 30, "k1")
    post("credit", 30, "k2", "compensate")
    post("credit", 30, "k2", "compensate")
    assert.equal(100, balance())
  end)

  it("does nothing for a compensation whose action was refused, or was another step's", function()
    post("debit", 500, "k1")
    post("debit", 30, "k2", "action", "other")
    assert.equal(200, post("credit", 500, "k3", "compensate").status)
    assert.equal(70, balance())
  end)

  it("refuses an action that arrives after its compensation", function()
    assert.equal(200, post("credit", 30, "k2", "compensate").status)
    assert.same({ 409, 100 }, { post("debit", 30, "k1").status, balance() })
  end)

  it(
    "always runs a compensation that undoes `false`, and refuses one that is not listed",
    function()
      post("gift", 1, "k1", "compensate")
      local reply = post("debit", 30, "k2", "compensate")
      assert.same({ 400, 101 }, { reply.status, balance() })
      assert.matches("`undoes` does not list it", reply.json.detail)
    end
  )

  it("runs a handler again after it has asked for another try, deferred or not", function()
    server:stop()
    start((BANK:gsub(
      "%-%-MORE",
      [[deferred = { ["POST /later"] = "1ms" },
      ["POST /now"] = busy(503), ["POST /later"] = busy(429),]]
    ):gsub(
      "return saga.participant",
      [[
      local function busy(status) return function() local reply = status; status = 409
        return saga.reply(reply, { message = reply == 409 and "no" or "busy" }) end end %0]]
    )))
    local mock = http.mock()
    local function status_of(route)
      local headers = { ["Idempotency-Key"] = "k", ["Saga-Callback"] = mock.url .. "/back" }
      return http.request(server.port, "POST", "/bank/" .. route, {}, headers).status
    end
    assert.same({ 503, 409, 202 }, { status_of "now", status_of "now", status_of "later" })
    assert.same({ ok = false, message = "no" }, mock:await_call("/back").json)
  end)

  it("has none of this with barrier = false", function()
    server:stop()
    start((BANK:gsub("%-%-MORE", "barrier = false,")))
    post("debit", 10, "k1")
    post("debit", 10, "k1")
    post("credit", 5, "k2", "compensate", "other")
    assert.equal(85, balance())
  end)

  it(
    "answers a Lua error or a runaway with 500, keeps nothing of it, and logs where it was",
    function()
      local crashed = post("debit?crash=1", 30, "k1")
      assert.same({ 500, "bank.lua:6: crashed" }, { crashed.status, crashed.json.detail })
      server:await_output "participant bank: bank.lua:6: crashed"
      assert.matches(
        "bank.lua:17: .*CPU limit",
        http.request(server.port, "POST", "/bank/spin").json.detail
      )
      assert.matches(
        "a GET handler cannot write",
        http.get(server.port, "/bank/sneaky").json.detail
      )
      assert.equal('{"balance":70}', post("debit", 30, "k1").body)
    end
  )

  it("binds values exactly, and keeps its transaction to itself", function()
    local function sql(body) return http.request(server.port, "POST", "/bank/sql", body) end
    local reply =
      sql '["select ? a, ? b, ? c, ? d, ? e", 9007199254740993, 19.99, "x\'; drop", null, true]'
    assert.equal([=[[{"a":9007199254740993,"b":19.99,"c":"x'; drop","e":1}]]=], reply.body)
    assert.equal("[]", sql({ "select 1 where false" }).body)
    assert.matches("cannot control transactions", sql({ "commit" }).json.detail)
    assert.matches("exactly one statement", sql({ "select 1; delete from account" }).json.detail)
    assert.matches("takes 2 values, not 1", sql({ "select ?, ?", 1 }).json.detail)
    assert.matches("bank.lua:16: SQL: no such table", sql({ "select * from nope" }).json.detail)
  end)

  it("names what is wrong with a request", function()
    assert.equal("unknown_participant", http.get(server.port, "/nobody/x").json.code)
    assert.equal("bank has no route GET /x", http.get(server.port, "/bank/x").json.detail)
    assert.equal("bad_json", http.request(server.port, "POST", "/bank/sql", "{").json.code)
  end)

  it("applies new entries of its schema, and refuses a changed one", function()
    server:stop()
    start(
      (BANK:gsub("schema = (%b[])", 'schema = { %1, "update account set balance = balance + 1" }'))
    )
    assert.equal(101, balance())
    server:stop()
    folder:write("p/bank.lua", (BANK:gsub("100", "200")))
    assert.matches(
      "schema is not the one that .*bank.db was made with",
      folder:skald({ "participants", "p", "--listen=0" }).err
    )
  end)

  it("is refused for a broken schema or a typo in `undoes`", function()
    folder:write("p/bank.lua", (BANK:gsub("create table", "create tabel")))
    assert.matches(
      "p/bank.lua:10: participant 'bank': schema fails: .*tabel",
      folder:skald({ "check", "p/bank.lua" }).out
    )
    folder:write(
      "p/bank.lua",
      (BANK:gsub('= "POST /accounts/{id}/debit"', '= "POST /account/{id}/debit"'))
    )
    assert.matches(
      "p/bank.lua:12: .*did you mean 'POST /accounts/{id}/debit'",
      folder:skald({ "check", "p/bank.lua" }).out
    )
  end)
end)
