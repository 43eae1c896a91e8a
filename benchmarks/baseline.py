"""The least that a bot can be: python-telegram-bot and openai, with no tools and nothing stored."""

import os

import openai
from telegram.ext import ApplicationBuilder, MessageHandler, filters

REMEMBERED = 80  # Messages of each chat.
model = openai.AsyncOpenAI()


async def reply(update, context):
    said = context.chat_data.setdefault("said", [])
    said.append({"role": "user", "content": update.message.text})
    await update.message.reply_chat_action("typing")
    answer = ""
    async for chunk in await model.chat.completions.create(
        model=os.environ["OPENAI_MODEL"], messages=said[-REMEMBERED:], stream=True
    ):
        answer += "".join(choice.delta.content or "" for choice in chunk.choices)
    said.append({"role": "assistant", "content": answer})
    await update.message.reply_text(answer)


if __name__ == "__main__":
    bot = (
        ApplicationBuilder()
        .base_url(f"{os.environ['TELEGRAM_API_URL']}/bot")
        .token(os.environ["TELEGRAM_BOT_TOKEN"])
        .concurrent_updates(True)
        .build()
    )
    bot.add_handler(MessageHandler(filters.TEXT, reply))
    bot.run_polling()
