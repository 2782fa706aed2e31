---@meta skald.crypto
-- libcrypto (bindings/crypto.c). docs/providers.md explains each function.

---@alias Digest "sha256"|"sha1"|"sha512"

---@class skald.crypto
---@field sha256 fun(data: string): string
---@field hmac fun(key: string, data: string, digest: Digest?): string
---@field equal fun(a: string?, b: string?): boolean
---@field random fun(size: integer): string
---@field rsa_sign fun(key: string, data: string, digest: Digest?): string
---@field rsa_verify fun(key: string, data: string, signature: string?, digest: Digest?): boolean
---@field aes_gcm_encrypt fun(key: string, nonce: string, text: string, associated: string?): string
---@field aes_gcm_decrypt fun(key: string, nonce: string, sealed: string, associated: string?): string?
---@field hex fun(data: string): string
---@field base64 fun(data: string): string
---@field unbase64 fun(text: string?): string?
local crypto = {}

return crypto
