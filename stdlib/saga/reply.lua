-- saga.reply: an HTTP reply that a hook or a participant spells out.

local options = require "skald.options"

local reply = {}

---@class saga.Reply
---@field status integer
---@field body any
---@field type string?
local Reply = {}

---@param status integer
---@param body any
---@param type string? of a body that is text; only a hook can send one
---@return saga.Reply
function reply.new(status, body, type)
  options.integer(200, 599)(status, { label = "a reply's status" })
  if type ~= nil and options.string(type, { label = "a reply's type" }):find "%c" then
    options.expected({ label = "a reply's type" }, "a media type such as 'application/xml'", type)
  end
  return setmetatable({ status = status, body = body, type = type }, Reply)
end

---@param value any
---@return boolean
function reply.is_reply(value) return getmetatable(value) == Reply end

---@param value any
---@return saga.Reply # a 200 with it, unless it is a reply already
function reply.of(value) return reply.is_reply(value) and value or reply.new(200, value) end

return reply
