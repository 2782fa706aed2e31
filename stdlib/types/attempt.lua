---@meta skald.attempt
-- The attempt that is running (interp/script/attempt_module.c).

---@class skald.attempt
---@field position fun(): integer?, string? its node and phase; nothing outside an attempt
---@field fact fun(name: "input"|"id"|"key"|"started_at"|"operator"|"attempt"): any
---@field run_failure fun(): string?, string?, string?, string? step, kind, code, message
---@field result fun(node: integer): boolean?, string? whether it was reached, and its JSON
---@field uuid fun(label: string): string
---@field log fun(line: string)
---@field judge fun(kind: string?) gives the verdict on the last call; nil for success
---@field report fun(service: string, kind: string?, code: string?, message: string?) judges, and tells the breaker
---@field defer fun() ends the function, to wait for a callback; `report` ends it if the breaker is open
---@field in_doubt fun(): boolean an earlier send of the last call has an unknown outcome
local attempt = {}

---Sleeps until the call is over.
---@param service string
---@param method string
---@param target string
---@param body string?
---@param headers string? NUL-terminated entries
---@param writes boolean
---@param own_key any true if `headers` has an Idempotency-Key
---@return integer? status
---@return string body or, without a status, why there is none
---@return string head or "unsent", "unanswered" or "unreadable"
---@return integer? retry_after milliseconds
function attempt.send(service, method, target, body, headers, writes, own_key) end

return attempt
