module calls

go 1.21.4

require github.com/streamer45/silero-vad-go v0.2.1
