-- What real providers ask of a caller, on real sockets: signatures, tokens, certificates and forms.

local crypto = require "skald.crypto"
local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"
local url = require "skald.url"

local function calling(settings, body, conf)
  local text = [[local psp = saga.service("api", { %s })
    return saga "test" { output = function(ctx) return ctx.results.pay end,
      step "pay" { backoff = "1ms", action = function(ctx) %s end, compensate = function() api:post("/undo", {}) end } }]]
  return project.new(
    text:format(settings, body),
    conf and ("services = { api = { url = URL .. '/base', %s } }"):format(conf)
  )
end

local function everything_kept(p, run, child)
  local journal = p.folder:skald { "show", run.id, "--json" }.out
  return journal
    .. p.folder:read "skald.db"
    .. (p.folder:read "skald.db-wal" or "")
    .. (child and child.err or "")
end

describe("a service's prepare", function()
  after_each(process.clean_up)

  local SIGNING = [[prepare = function(request)
    local nonce = saga.crypto.hex(saga.crypto.random(8))
    request.body = request.body .. "&nonce=" .. nonce
    request.url = request.url .. "&time=" .. request.time
    local text = table.concat({ request.method, request.target, request.body, request.headers["idempotency-key"] }, "\n")
    request.headers.Authorization = "Sig " .. saga.crypto.hex(saga.crypto.hmac(request.secrets.api_key, text))
  end]]

  it("signs each send anew under one key, and nothing that it adds or knows is kept", function()
    local p = calling(
      SIGNING,
      'return psp:post("/pay", nil, { form = { a = 1 }, query = { q = "x" } })',
      "secrets = { api_key = file 'key.txt' }"
    )
    p.folder:write("sagas/key.txt", "\xef\xbb\xbfsk_live_abcdef\r\n")
    p.mock:on(
      "/base/pay",
      function(request)
        return { 500, { message = "sk_live_abcdef " .. request.headers.authorization } }
      end,
      200
    )
    local run = p:run()
    local first, second = table.unpack(p.mock.requests)
    assert.same({ "completed", first.key }, { run.status, second.key })
    assert.not_equal(first.body, second.body)
    local kept = everything_kept(p, run)
    assert.matches("a=1", kept)
    for _, sent in ipairs { first, second } do
      local signature = crypto.hex(
        crypto.hmac("sk_live_abcdef", ("POST\n/base/pay?q=x\n%s\n%s"):format(sent.body, sent.key))
      )
      assert.equal("Sig " .. signature, sent.headers.authorization)
      assert.near(os.time(), tonumber(sent.target:match "^/base/pay%?q=x&time=(%d+)$"), 300)
      for _, secret in ipairs { "sk_live_abcdef", signature, sent.body:match "nonce=(.*)" } do
        assert.is_nil(kept:find(secret, 1, true))
      end
    end
  end)

  it("cannot leak a secret through a log line or an error, or leave the base URL", function()
    for code, problem in pairs {
      ['print(request.secrets); error("with " .. request.secrets.api_key)'] = "with %*+",
      ['request.url = "http://127.0.0.1:1/" .. request.secrets.api_key'] = "not under the service's base URL",
      ['request.url = request.url .. "/../../x"'] = "could leave its service",
      ['request.headers.X = "a\\r\\nb"'] = "HTTP does not allow",
      ['request.method = "PUT"'] = "another method",
      ["return request.secrets.apikey"] = "no secret 'apikey'.*did you mean 'api_key'",
    } do
      local p = calling(
        "prepare = function(request) " .. code .. " end",
        'psp:post("/pay", {})',
        "secrets = { api_key = 'sk_live\\nabcdef' }"
      )
      local run = p:run()
      assert.same({ "bug", "" }, { run.failure.kind, p.mock:trail() })
      assert.matches(problem, run.failure.message)
      assert.is_nil(everything_kept(p, run):find "abcdef")
    end
  end)

  it("blanks a secret that has another in it, even once the cache has dropped it", function()
    local p = calling(
      [[prepare = function(request)
        request.cache:set("copy", { request.secrets.long }, "1h")
        request.cache:set("copy", nil)
        print("have", request.secrets.long)
      end]],
      'api:post("/plain", {})',
      [[secrets = { id = "merchant1", long = "merchant1-9f8e7d6c" },
        headers = { ["A-Token"] = "merchant1", ["B-Token"] = "merchant1-9f8e7d6c" }]]
    )
    p.mock:on("/base/plain", { 400, { message = "bad merchant1-9f8e7d6c" } })
    assert.equal("bad " .. ("*"):rep(18), p:run().failure.message)
    p:edit(p.folder:read("sagas/test.lua"):match("local psp.*"):gsub("api:post", "psp:post"))
    local run = p:run()
    assert.matches("have " .. ("%*"):rep(18), everything_kept(p, run))
    assert.not_matches("9f8e7d6c", everything_kept(p, run))
  end)

  it("keeps a call's key whether or not it has fetched a token from the same path", function()
    local p = calling(
      [[prepare = function(request)
      if not request.cache:get "token" then request.cache:set("token", saga.service("api"):post("/gateway", { token = true }), "1h") end
      request.url = request.url .. "?" .. saga.form.encode { key = request.secrets.app_key, token = request.cache:get("token").value }
    end]],
      'psp:post("/gateway", { n = 1 }); psp:post("/gateway", { n = 2 })',
      "secrets = { app_key = 'Zm9v/YmFy+c2Vj==' }"
    )
    p.mock:on(
      "/base/gateway",
      { 200, { value = "dG9r/ZW4+" } },
      200,
      function(request) return { 500, { message = request.target } } end,
      200
    )
    local run, sent = p:run(), p.mock.requests
    assert.same({ "completed", sent[2].key, sent[3].key }, { run.status, sent[4].key, sent[5].key })
    local kept = everything_kept(p, run)
    assert.is_nil(kept:find "Zm9v" or kept:find "dG9r")
  end)

  it("can fetch a token and cache it, which is no effect of the step", function()
    local p = calling(
      [[prepare = function(request)
      local token = request.cache:get "token"
      if not token then
        token = saga.service("api"):post("/token", { secret = request.secrets.app_secret }).token
        request.cache:set("token", token, "300ms")
      end
      request.url = request.url .. "?access_token=" .. token
    end]],
      'psp:post("/pay", {})',
      "secrets = { app_secret = 'app-secret' }"
    )
    p.mock:on(
      "/base/token",
      500,
      { 200, { token = "token-one" } },
      { 200, { token = "token-two" } }
    )
    p.mock:on("/base/pay", function(request) return { 400, { message = request.target } } end)
    p:serve()
    local runs = { p:start({}, "?wait=30s").json }
    assert.equal("base/token base/token base/pay", p.mock:trail())
    process.await(function()
      runs[#runs + 1] = p:start({}, "?wait=30s").json
      return p.mock.requests[#p.mock.requests].target:find "token%-two"
    end)
    assert.same({ 3, 0 }, { #p.mock:calls_to "/base/token", #p.mock:calls_to "/base/undo" })
    local kept = everything_kept(p, runs[1], p.server)
    assert.is_nil(kept:find "token%-[ot]" or kept:find "app%-secret")
  end)
end)

describe("OAuth", function()
  after_each(process.clean_up)

  local OAUTH =
    "oauth = { token_url = URL .. '/token', client_id = 'a:b', client_secret = 'client secret', scope = 'pay refund', %s }"

  local function issuing(more)
    local p, issued = calling("", 'return psp:post("/pay", {})', OAUTH:format(more or "")), 0
    function p.issue(seconds)
      issued = issued + 1
      return { 200, { access_token = "access-" .. issued, expires_in = seconds or 3600 } }
    end
    p.mock:on("/token", function() return p.issue() end)
    return p
  end

  it("asks once for all the calls that need a token, and once more after their 401s", function()
    local p, valid = issuing(), "access-1"
    p.mock:on("/token", "hold", function() return p.issue() end)
    p.mock:on(
      "/base/pay",
      function(request)
        return request.headers.authorization == "Bearer " .. valid and { 200, { seen = valid } }
          or 401
      end
    )
    p:serve()
    local function twenty(meanwhile)
      local ids = {}
      for i = 1, 20 do
        ids[i] = p:start().json.id
      end
      meanwhile()
      for _, id in ipairs(ids) do
        local run = p:settle(id)
        assert.same(
          { "completed", 1, "********" },
          { run.status, run.steps[1].attempts, run.output.seen }
        )
      end
    end
    twenty(function() p.mock:await_call("/token").release(p.issue()) end)
    local asked = p.mock:calls_to "/token"
    assert.same({
      1,
      "Basic " .. crypto.base64 "a%3Ab:client%20secret",
      { grant_type = "client_credentials", scope = "pay refund" },
    }, { #asked, asked[1].headers.authorization, url.parse_query(asked[1].body) })
    valid = "access-2"
    twenty(function() end)
    assert.equal(2, #p.mock:calls_to "/token")
  end)

  it("sends a call only twice if it keeps getting 401, and takes that as a refusal", function()
    local p = issuing "credentials = 'body'"
    p.mock:on("/base/pay", 401)
    assert.equal("rejected", p:run().failure.kind)
    assert.equal("token base/pay token base/pay", p.mock:trail())
    assert.equal(p.mock.requests[2].key, p.mock.requests[4].key)
    assert.equal("client secret", url.parse_query(p.mock.requests[1].body).client_secret)
  end)

  it("has the second send prepared anew, under the same key", function()
    local p = calling(
      "prepare = function(request) request.headers.Nonce = saga.crypto.hex(saga.crypto.random(8)) end",
      'psp:post("/pay", {})',
      OAUTH:format ""
    )
    p.mock:on("/token", { 200, { access_token = "access" } })
    p.mock:on("/base/pay", 401)
    assert.equal("rejected", p:run().failure.kind)
    local sent = p.mock:calls_to "/base/pay"
    assert.same({ 2, sent[1].key, 2 }, { #sent, sent[2].key, #p.mock:calls_to "/token" })
    assert.not_equal(sent[1].headers.nonce, sent[2].headers.nonce)
  end)

  it("does not wait for a 401 when a token has expired", function()
    local p = issuing()
    p.mock:on("/token", function() return p.issue(1) end)
    p:serve()
    p:start({}, "?wait=30s")
    process.sleep(1000)
    p:start({}, "?wait=30s")
    assert.equal("token base/pay token base/pay", p.mock:trail())
  end)

  it("takes a call that got no token as never sent, and keeps no secret", function()
    local p = issuing()
    p.mock:on(
      "/token",
      { 401, { error = "invalid_client", error_description = "client secret" } },
      "close"
    )
    local run = p:run()
    assert.same(
      { "compensated", "unavailable", 0 },
      { run.status, run.failure.kind, #p.mock:calls_to "/base/undo" }
    )
    local kept = everything_kept(p, run)
    assert.matches("answered 401 %(invalid_client%)", kept)
    assert.is_nil(kept:find "client secret")
  end)
end)

describe("a provider's habits:", function()
  after_each(process.clean_up)

  it("a client certificate", function()
    local p, port =
      project.new [[return saga "test" { output = function(ctx) return ctx.results.a end,
 step "a" { retries = 0, action = function() return api:get "/" end } }]], http.free_port()
    for _, name in ipairs { "server", "client" } do
      local words = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout sagas/N.key"
        .. " -out sagas/N.pem -subj /CN=the-N -addext subjectAltName=IP:127.0.0.1"
      ):gsub("%f[%a]N%f[%A]", name)
      assert.equal(0, process.run("sh", { "-c", "openssl " .. words, cwd = p.folder.path }).status)
    end
    local command =
      "exec openssl s_server -www -Verify 1 -verify_return_error -CAfile client.pem -cert server.pem -key server.key -accept 127.0.0.1:"
    process
      .spawn("sh", { "-c", command .. port, cwd = p.folder.path .. "/sagas", keep_stdin = true })
      :await_output "ACCEPT"
    local conf =
      "services = { api = { url = 'https://127.0.0.1:%d', tls = { ca = 'server.pem', %s } } }"
    p:configure(conf:format(port, ""))
    assert.equal("compensated", p:run().status)
    p:configure(conf:format(port, "certificate = 'client.pem', key = 'client.key'"))
    assert.matches("Client certificate.*CN ?= ?the%-client", p:run().output)
  end)

  it("forms that nest, a key under its own header, and a reply that is text", function()
    local p = calling(
      'idempotency_header = "PayPal-Request-Id"',
      [[
      local form = { amount = 5, metadata = { ["订"] = "a b" }, items = { { price = "p", tags = { 1, 2 } } }, ["expand[]"] = { "x", "y" }, none = saga.null }
      return { (psp:post("/pay", nil, { form = form })), (psp:post("/own", "<a/>", { key = "k 1", raw = true })) }]]
    )
    p.mock:on("/pay", { 200, "success", {} })
    p.mock:on("/own", { 200, "<xml/>", { ["Content-Type"] = "text/xml" } })
    assert.same({ "success", "<xml/>" }, p:run().output)
    local pay, own = table.unpack(p.mock.requests)
    assert.equal(
      "amount=5&expand[]=x&expand[]=y&items[0][price]=p&items[0][tags][0]=1&items[0][tags][1]=2&metadata[订]=a b",
      url.unescape(pay.body)
    )
    assert.matches("^[%x-]+$", pay.headers["paypal-request-id"])
    assert.same({ "k 1", "<a/>" }, { own.headers["paypal-request-id"], own.body, own.key, pay.key })
  end)

  it("the usual key without quotes", function()
    local p = calling("quote_key = false", 'psp:post("/pay", {})')
    p:run()
    assert.matches("^[%x-]+$", p.mock.requests[1].key)
  end)
end)
