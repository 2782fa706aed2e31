---@meta skald.sql
-- SQLite for participants (bindings/sql.c). NULL columns are left out of rows.

---@class Database
---@field run fun(db: Database, sql: string, ...: any): integer how many rows it changed
---@field rows fun(db: Database, sql: string, ...: any): table[]
---@field row fun(db: Database, sql: string, ...: any): table? the first

---@class skald.sql
---@field open fun(path: string, is_simulated: boolean?): Database
---@field set_time fun(db: Database, milliseconds: integer) what "now" is in a simulated one
---@field has_read_time fun(db: Database): boolean since then
---@field script fun(db: Database, statements: string) may control transactions
---@field abort fun(db: Database, statements: string): boolean stops all; runs these in any transaction
---@field changes fun(db: Database): integer how many rows it has ever changed
---@field has_written fun(db: Database): boolean in this transaction
local sql = {}

return sql
