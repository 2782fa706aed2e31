-- The examples in sagas/, with their own participants. payment_spec.lua has the payment's books.

local http = require "spec.support.http"
local json = require "skald.json"
local options = require "skald.options"
local process = require "spec.support.process"

local SAGAS = process.ROOT .. "/sagas"

describe("the example", function()
  local folder
  before_each(function() folder = process.folder() end)
  after_each(process.clean_up)

  local function input_of(name, changes)
    local file <close> = assert(io.open(("%s/inputs/%s.json"):format(SAGAS, name)))
    return json.encode(options.merge(json.decode(file:read "a"), changes))
  end

  local function run(name, changes, ...)
    return (
      folder:json {
        "run",
        ("%s/%s.lua"):format(SAGAS, name),
        "--input",
        input_of(name, changes),
        ...,
      }
    )
  end

  local function sql(name, query)
    return folder:sql("skald.db-participants/" .. name .. ".db", query)
  end

  local function wallet()
    return sql("wallet", "select balance, frozen from wallet where owner = 'alice'")
  end

  it("ticket sells a seat once, and gives back what it held when either half fails", function()
    assert.equal("insufficient_funds", run("ticket", { customer = "bob" }).failure.code)
    assert.equal("completed", run("ticket").status)
    assert.equal("seat_taken", run("ticket").failure.code)
    assert.same(
      { "45500|0", "F12" },
      { wallet(), sql("seats", "select seat from booking where status <> 'cancelled'") }
    )
  end)

  it("purchase learns later that the goods are short, and pays nothing", function()
    assert.equal("out_of_stock", run("purchase").failure.code)
    assert.equal("50000|0", wallet())
    assert.same({ remaining = 0 }, run("purchase", { count = 1 }).output)
    assert.equal("45000|0", wallet())
  end)

  it("purchase picks once, though the engine and the warehouse are killed after the 202", function()
    local server = folder:listen { "serve", SAGAS }
    local path = "/v1/runs/"
      .. http.request(
        server.port,
        "POST",
        "/v1/sagas/purchase/runs",
        input_of("purchase", { sku = "tea" })
      ).json.id
    process.await(function() return http.get(server.port, path).json.status ~= "running" end)
    server:stop "sigkill"
    server = folder:listen { "serve", SAGAS, "--listen", "127.0.0.1:" .. server.port }
    assert.same({ remaining = 98 }, http.get(server.port, path .. "?wait=60s").json.output)
  end)

  it("upgrade changes the tier and takes the price", function()
    assert.same({ version = 2 }, run("upgrade").output)
    assert.equal("unknown_member", run("upgrade", { customer = "eve" }).failure.code)
    assert.equal("40100|0", wallet())
  end)

  it("payment finds a charge whose reply was lost, and does not charge again", function()
    local channel = http.mock()
    channel:on("/charges", "close", { 200, { { txn = "found" } } })
    assert.equal("found", run("payment", {}, "--service", "channel=" .. channel.url).output.txn)
    assert.same({ 2, "GET" }, { #channel.requests, channel.requests[2].method })
  end)

  it("payment leaves a failed refund to an operator, and undoes the rest meanwhile", function()
    local channel = http.mock()
    channel:on("/refunds", 500)
    local stuck = run("payment", { merchant = "nobody" }, "--service", "channel=" .. channel.url)
    assert.same({ "stuck", { "charge" } }, { stuck.status, stuck.owed })
    assert.equal(json.null, folder:json({ "dead-letters" }).dead_letters[1].redrive_at)
    assert.equal("cancelled", sql("orders", "select status from orders"))
  end)

  describe("participant", function()
    local port
    before_each(
      function() port = folder:listen({ "participants", SAGAS .. "/participants" }).port end
    )

    local function post(path, body, headers) return http.request(port, "POST", path, body, headers) end

    it("merchants takes one notice for a transaction, with no key", function()
      for _ = 1, 2 do
        assert.equal(
          200,
          post("/merchants/notices", { txn = "t", merchant = "m", order = "o" }).status
        )
      end
      assert.equal(1, #http.get(port, "/merchants/notices?merchant=m").json)
    end)

    it("seats takes repeats, and refuses a hold that comes after its cancel", function()
      for _, path in ipairs { "", "", "/1/confirm", "/1/confirm", "/2/cancel", "/2/cancel" } do
        assert.equal(200, post("/seats/bookings" .. path, { id = "1", seat = "A1" }).status)
      end
      assert.equal("cancelled", post("/seats/bookings", { id = "2", seat = "A2" }).json.code)
      assert.same({ { seat = "A1", status = "sold" } }, http.get(port, "/seats/_state").json)
    end)

    it(
      "members takes a repeat of a change, and gives another on the same version a conflict",
      function()
        local function change(author)
          return post(
            "/members/changes",
            { member = "bob", tier = author, based_on = 1, author = author }
          ).status
        end
        assert.same({ 200, 200, 412 }, { change "x", change "x", change "y" })
        assert.same({ tier = "x", version = 2 }, http.get(port, "/members/members?name=bob").json)
      end
    )

    it("inventory calls back until it is heard, and its late work meets the barrier", function()
      local engine = http.mock()
      engine:on("/pick", 503, 200)
      local function send(route, phase)
        local headers = {
          ["Idempotency-Key"] = route,
          ["Saga-Run"] = "r",
          ["Saga-Step"] = "s",
          ["Saga-Phase"] = phase,
          ["Saga-Callback"] = engine.url .. "/" .. route,
        }
        assert.equal(
          202,
          post("/inventory/" .. route .. "s", { sku = "tea", count = 5 }, headers).status
        )
      end
      send("return", "compensate")
      assert.is_true(engine:await_call("/return").json.ok)
      send("pick", "action")
      assert.same(
        { false, "compensated" },
        { engine:await_call("/pick", 2).json.ok, engine:await_call("/pick", 2).json.code }
      )
      assert.equal(100, http.get(port, "/inventory/_state").json[1].count)
    end)
  end)
end)
