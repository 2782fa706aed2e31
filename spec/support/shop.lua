-- A small right saga with its participant, in which a spec can plant a fault.

local process = require "spec.support.process"

local shop = {}

shop.FILES = {
  ["test.lua"] = [[
local saga = require "saga"
local bank = saga.service "bank"
local function amount(ctx) return { amount = ctx.input.amount } end
return saga "test" {
  examples = { { input = { amount = 5 } } },
  defaults = { backoff = "10ms" },
  saga.step "debit" {
    action = function(ctx) return bank:post("/debit", amount(ctx)) end,
    compensate = function(ctx, debit) bank:post("/refund", amount(ctx)) end,
  },
  saga.step "credit" {
    action = function(ctx) return bank:post("/credit", amount(ctx)) end,
    compensate = function(ctx) bank:post("/reverse", amount(ctx)) end,
  },
}
]],
  ["models/bank.lua"] = [[
local saga = require "saga"
local function move(id, sign) return function(request, db)
  db:run("update account set balance = balance + ? where id = ?", sign * request.body.amount, id)
  return { amount = request.body.amount }
end end
return saga.participant "bank" {
  schema = "create table account (id, balance); insert into account values ('a', 100), ('b', 0);",
  state = function(db) return db:rows "select * from account" end,
  undoes = { ["POST /refund"] = "POST /debit", ["POST /reverse"] = "POST /credit" },
  ["POST /debit"] = move("a", -1), ["POST /refund"] = move("a", 1),
  ["POST /credit"] = move("b", 1), ["POST /reverse"] = move("b", -1),
}
]],
  ["skald.conf"] = 'participants = "models"',
}

-- `changes` lists pairs of a text, which must be in some file, and what replaces it.
function shop.with(changes, more_files)
  local files = {}
  for name, text in pairs(shop.FILES) do
    files[name] = text
  end
  for i = 1, #changes, 2 do
    local replaced = 0
    for name, text in pairs(files) do
      local from, to = text:find(changes[i], 1, true)
      if from then
        files[name], replaced =
          text:sub(1, from - 1) .. changes[i + 1] .. text:sub(to + 1), replaced + 1
      end
    end
    assert(replaced == 1, changes[i])
  end
  for name, text in pairs(more_files or {}) do
    files[name] = text
  end
  return process.folder(files)
end

return shop
