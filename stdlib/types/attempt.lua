---@meta skald.attempt
-- The attempt that is running (interp/script/attempt_module.c and attempt_readers.c).

---@class skald.attempt
---@field position fun(): integer?, string? its node, and its phase or question; nothing outside an attempt
---@field fact fun(name: string): any one of those that attempt_readers.c lists
---@field failure fun(): string?, string?, string?, string? of its scope: kind, step, code, message
---@field find fun(node: integer): string? the path of the instance that it may see
---@field look fun(path: string): integer?, string|true|nil, string? children reached, JSON, the child picked
---@field payload fun(path: string): string the JSON for which `look` or `fact "input"` gave true
---@field caught fun(path: string): string?, string?, string?, string? as `failure`
---@field signal fun(path: string): string? the name of the one that ended a wait
---@field latest fun(machine: string, child: string): string? the path of the latest visit to that child
---@field visit fun(of_each: boolean): integer?, string?, string? the innermost: number, JSON input, child
---@field visits fun(): integer how many the attempt's own machine has had
---@field news fun(): string, integer, integer, integer, integer, string?, ... for `steer`; see saga.steering
---@field savings fun(): string[] all that `steer` has saved
---@field look_at_visit fun(path: string): string?, boolean? its step, and whether it is under way
---@field is_rolling_back fun(): boolean
---@field notify fun(service: string, target: string, body: string)
---@field uuid fun(label: string): string
---@field log fun(line: string)
---@field label fun(name: string, value: string)
---@field judge fun(kind: string?) gives the verdict on the last call; nil for success
---@field report fun(service: string, kind: string?, code: string?, message: string?, is_healthy: any) judges it
---@field defer fun() ends the function, to wait for a callback; `report` ends it if the breaker is open
---@field pend fun(every: integer?, signal: string?) ends the function, to be asked again
---@field callback_url fun(): string
---@field next_key fun(service: string, method: string, target: string): string that such a call would have
---@field in_doubt fun(): boolean an earlier send of the last call has an unknown outcome
local attempt = {}

---Sleeps until the call is over. It returns nothing if the call must be prepared and sent again.
---@param service string
---@param method string
---@param target string
---@param body string?
---@param headers string? NUL-terminated entries
---@param writes boolean
---@param own_key string|true|nil if `headers` sees to the key: the script's own, or true
---@param is_private boolean? nothing of it may be recorded
---@param sent_target string? with `sent_body`, what is sent instead
---@param sent_body string?
---@return integer? status
---@return string body or, without a status, why there is none
---@return string head or "unsent", "unanswered" or "unreadable"
---@return integer? retry_after milliseconds
function attempt.send(
  service,
  method,
  target,
  body,
  headers,
  writes,
  own_key,
  is_private,
  sent_target,
  sent_body
)
end

return attempt
