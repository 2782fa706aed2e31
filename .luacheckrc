std = "lua54"
max_line_length = 120
include_files = { "stdlib", "sagas", "spec", "bench", ".luacheckrc" }

files["spec"] = { std = "+busted", max_line_length = 160 }
files["stdlib/types"] = { unused_args = false }
files["bench/load.lua"] = { std = "luajit", globals = { "wrk", "init", "request", "response", "done", "setup", "wrong" } }
