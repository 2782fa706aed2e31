std = "lua54"
max_line_length = 120
exclude_files = { "build" }

files["spec"] = { std = "+busted", max_line_length = 160 }
files["sagas/spec"] = { std = "+busted" }
files["interp/starter/spec"] = { std = "+busted" }
files["stdlib/types"] = { unused = false, unused_args = false, ignore = { "241" } }
files["bench/load.lua"] = {
  std = "luajit",
  globals = { "wrk", "init", "request", "response", "done", "setup", "delay", "wrong" },
}
