---@meta skald.editor
-- Reads lines from standard input, with libedit if that is a terminal (bindings/editor.c).

---@class Editor
---@field read fun(editor: Editor, prompt: string): string?, boolean? a line; or nil, and true if `idle` stopped it
---@field remember fun(editor: Editor, entry: string) adds to the history, and saves that

---@class EditorOptions
---@field history string? a file
---@field idle fun(): boolean? called while it waits; true stops it
---@field complete fun(before_cursor: string): string?, string? text to insert; text to show

---@class skald.editor
---@field open fun(options: EditorOptions): Editor
local editor = {}

return editor
