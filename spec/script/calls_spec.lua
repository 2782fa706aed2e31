local world = require "spec.support.world"

local function call(body, input)
  local w = world.new(([[return saga "test" { step "步骤 1" { action = function(ctx)
    %s end }, output = function(ctx) return ctx.results["步骤 1"] end }]]):format(body))
  w:on("/missing", { 404, { why = "gone" } })
  local run = w:run(input)
  return w.calls[1], run
end

describe("a call", function()
  it("carries the saga's headers", function()
    local sent, run = call [[api:post("/x", {})]]
    assert.equal(run.id, sent.headers["saga-run"])
    assert.equal("%E6%AD%A5%E9%AA%A4%201", sent.headers["saga-step"])
    assert.same({ "action", "1" }, { sent.headers["saga-phase"], sent.headers["saga-attempt"] })
    assert.matches(
      "^00%-" .. run.id:gsub("-", "") .. "%-" .. ("%x"):rep(16) .. "%-01$",
      sent.headers.traceparent
    )
  end)

  it("escapes its path values and query, and sorts the query", function()
    local sent = call [[api:get("/a/{id}/{n}", { path = { id = "x/y?z#é", n = 9007199254740993 },
      query = { z = "a&b=c d", a = { 1, 19.99 }, skipped = saga.null, t = true } })]]
    assert.equal(
      "/a/x%2Fy%3Fz%23%C3%A9/9007199254740993?a=1&a=19.99&t=true&z=a%26b%3Dc%20d",
      sent.target
    )
  end)

  it("escapes what cannot be in a URL when the path was concatenated", function()
    local sent =
      call([[api:get("/a/" .. ctx.input.id, { query = { q = 1 } })]], { id = "名 #\r\n?p=1" })
    assert.equal("/a/%E5%90%8D%20%23%0D%0A?p=1&q=1", sent.target)
  end)

  it("sends a form", function()
    local sent = call [[api:post("/x", nil, { form = { b = "é+", a = 1 } })]]
    assert.same(
      { "a=1&b=%C3%A9%2B", "application/x-www-form-urlencoded" },
      { sent.body, sent.headers["content-type"] }
    )
  end)

  it("returns the body and the response for an accepted status", function()
    local _, run =
      call [[local body, response = api:get("/missing", { accept = { 404 } }); return { body, response.status }]]
    assert.same({ { why = "gone" }, 404 }, run.output)
  end)

  for _, id in ipairs {
    "..",
    ".",
    "../admin",
    "%2e%2E",
    "..%2fadmin",
    "x/../..",
    "..\\admin",
    "%252e%252e",
    "..;",
  } do
    it("never leaves its service by way of " .. id, function()
      for _, body in ipairs {
        [[api:get("/a/" .. ctx.input.id)]],
        [[api:get("/a/{id}/b", { path = ctx.input })]],
      } do
        local sent, run = call(body, { id = id })
        if sent then
          assert.matches("^/a/%%25252e", sent.target)
        else
          assert.matches("could leave its service", run.failure.message)
        end
      end
    end)
  end

  for body, expected in pairs {
    ['api:get("@evil.test/")'] = "must be a string that starts with '/'",
    ['api:get("/a/{id}")'] = "path.id is missing for /a/{id}",
    ['api:get("/a/{id}", { path = { id = "" } })'] = "path.id is empty",
    ['api:get("/a/{id}", { path = { id = saga.null } })'] = "path.id must be a string, number or boolean",
    ['api:get("/a", { querry = {} })'] = "unknown option 'querry'; did you mean 'query'?",
    ['api:get("/a", { headers = { X = "a\\r\\nEvil: 1" } })'] = "that HTTP does not allow",
    ['api:get("/a", { headers = { ["X: y"] = "a" } })'] = "that HTTP does not allow",
    ['api:get("/a", { headers = { ["saga-run"] = "a" } })'] = "cannot set the header 'saga-run'",
    ['api:post("/a", {}, { key = "a\\nb" })'] = "that HTTP does not allow",
    ['api:post("/a", {}, { form = {} })'] = "has both a body and a form",
    ['api:post("/a", { x = { print } })'] = "cannot write as JSON: a function at .x[1]",
    ['api:post("/a", ctx)'] = "ctx is not data",
    ['api:post("/a", ("x"):rep(5 << 20))'] = "more than the size limit of 4194304 bytes",
    ['api:get("/a", nil, {})'] = "get has no body",
    ['api.post("/a")'] = "call a service with a colon",
    ['table.sort({ 1, 2 }, function() api:get "/a" end)'] = "cannot be called from inside sort",
    ['saga.service("late"):get "/a"'] = "must be declared when the script loads",
  } do
    it("is a bug, and is not sent, for " .. body, function()
      local sent, run = call(body)
      assert.is_nil(sent)
      assert.equal("bug", run.failure.kind)
      assert.matches("^test.lua:2: ", run.failure.message)
      assert.matches(expected, run.failure.message, nil, true)
    end)
  end
end)
