---@meta skald.text
-- The C core's rules for text and time (bindings/text.c).

---@class skald.text
---@field printable fun(text: string): string with control characters spelled out
---@field printable_json fun(json: string): string the same JSON, with every control character escaped
---@field log_as_json fun(wanted: boolean)
---@field mend fun(text: string): string with U+FFFD for what is not UTF-8
---@field width fun(text: string): integer columns on a terminal
---@field digest fun(text: string): string SHA-256, in hex
---@field duration fun(text: string): integer? milliseconds
---@field time fun(text: string): integer? milliseconds since the epoch, of a date or an RFC 3339 time
---@field now fun(): integer milliseconds since the epoch
---@field log fun(level: string, message: string)
local text = {}

return text
