---@meta skald.fetch
-- Blocking HTTP, for the command line (bindings/http/fetch.c).

---@class Connection
---@field close fun(connection: Connection)
local Connection = {}

---@param request Request
---@param timeout integer milliseconds
---@return integer? status
---@return string body or, without a status, why there is none
---@return boolean? sent without a status: whether the request had left
function Connection:request(request, timeout) end

---@class skald.fetch
---@field open fun(where: { url: string, socket: string?, headers: string? }): Connection
local fetch = {}

return fetch
