-- As ../sagas/checkout.lua, but each of its five calls is signed.

local saga = require "saga"
local crypto = saga.crypto

local shop = saga.service("shop", {
  prepare = function(request)
    local text = ("%d %s %s"):format(request.time, request.target, request.body)
    request.headers.Signature = crypto.hex(crypto.hmac("a key for the benchmark", text))
  end,
})

local steps = {}
for i = 1, 5 do
  steps[i] =
    saga.step("call" .. i) { action = function(ctx) return shop:post("/call", ctx.input) end }
end

return saga "signed"(steps)
