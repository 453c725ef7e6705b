"""The usage object of Anthropic's Messages API, which Claude Code logs as it came."""

from cachegap.sources.logs.request import Count, Record, Request, pricing_tier


class Lifetimes(Record):
    ephemeral_5m_input_tokens: Count | None = 0
    ephemeral_30m_input_tokens: Count | None = 0
    ephemeral_1h_input_tokens: Count | None = 0


class Usage(Record):
    input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation: Lifetimes | None = None
    output_tokens: Count | None = 0
    speed: str | None = None
    service_tier: str | None = None

    def fill(self, request: Request) -> None:
        request.uncached = self.input_tokens or 0
        request.read = self.cache_read_input_tokens or 0
        request.output = self.output_tokens or 0
        request.tier = pricing_tier(self.speed) or pricing_tier(self.service_tier)
        written = self.cache_creation_input_tokens or 0
        if split := self.cache_creation:
            request.write_30m = split.ephemeral_30m_input_tokens or 0
            request.write_1h = split.ephemeral_1h_input_tokens or 0
            written = max(
                written - request.write_30m - request.write_1h, split.ephemeral_5m_input_tokens or 0
            )
        # Usage without a split dates from when five minutes was the only lifetime.
        request.write_5m = written
