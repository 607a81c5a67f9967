"""Finds the bad values that make Claude Code ignore a whole settings file, hooks included.

Each setting listed here was tried with good and bad values on 2.1.358. Others are not checked.
"""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, TypeAdapter, ValidationError

from omcd.model.facts import Record

CHECKED_VERSION = "2.1.358"


class _Command(BaseModel):
    type: Literal["command"]
    command: str


class _CommandHook(_Command):
    timeout: PositiveFloat = 1
    is_async: bool = Field(default=False, alias="async")


class _PromptHook(BaseModel):
    type: Literal["prompt", "agent"]
    prompt: str


class _OtherHook(BaseModel):
    type: Literal["http", "mcp_tool"]


class _HookGroup(BaseModel):
    matcher: str = ""
    hooks: list[Annotated[_CommandHook | _PromptHook | _OtherHook, Field(discriminator="type")]]


class _SpinnerVerbs(BaseModel):
    mode: Literal["append", "replace"]
    verbs: list[str]


_SWITCHES = """
    agentPushNotifEnabled allowAllClaudeAiMcps alwaysThinkingEnabled attribution.sessionUrl
    autoCompactEnabled autoDreamEnabled autoMemoryEnabled autoScrollEnabled bashEditDiffEnabled
    disableAllHooks disableReplyCheck emojiCompletionEnabled fastMode idleCompaction
    includeCoAuthoredBy includeGitInstructions inputNeededNotifEnabled
    permissions.blockReadsOutsideWorkingDirectories permissions.blockWritesOutsideWorkingDirectories
    permissions.denyInsteadOfPrompting precomputeCompactionEnabled prefersReducedMotion
    promptSuggestionEnabled respectGitignore respondToBashCommands sandbox.allowUnsandboxedCommands
    sandbox.autoAllowBashIfSandboxed sandbox.enableWeakerNestedSandbox sandbox.enabled
    sandbox.failIfUnavailable showClearContextOnPlanAccept showMessageTimestamps
    showThinkingSummaries showTurnDuration spinnerTipsEnabled switchModelsOnFlag
    syntaxHighlightingDisabled terminalProgressBarEnabled terminalTitleFromRename
    todoFeatureEnabled verbose voiceEnabled workflowKeywordTriggerEnabled
"""
_SWITCHES_OR_NULL = """
    allowManagedHooksOnly autoContinueAtUsageLimit autoUploadSessions channelsEnabled
    disableAgentView disableArtifact disableBundledSkills disableClaudeAiConnectors
    disableRemoteControl disableSkillShellExecution disableWorkflows enableAllProjectMcpServers
    enableArtifact enableWorkflows fastModePerSessionOptIn fileCheckpointingEnabled
    remoteControlAtStartup skipAutoPermissionPrompt skipDangerousModePermissionPrompt
    skipWebFetchPreflight useAutoModeDuringPlan
"""
_TEXTS = """
    $schema advisorModel agent apiKeyHelper attribution.commit attribution.pr autoMemoryDirectory
    awsAuthRefresh awsCredentialExport gcpAuthRefresh language minimumVersion model
    otelHeadersHelper outputStyle plansDirectory prUrlTemplate timeFormat timeZone
"""
_LISTS_OF_TEXT = """
    allowedHttpHookUrls availableModels claudeMdExcludes companyAnnouncements fallbackModel
    httpHookAllowedEnvVars permissions.additionalDirectories sandbox.excludedCommands
    worktree.sparsePaths worktree.symlinkDirectories
"""
_OBJECTS = """
    autoMode env permissions pluginConfigs remote sandbox sandbox.filesystem sandbox.network
    skillOverrides voice worktree
"""
_KINDS: dict[str, Any] = {
    _SWITCHES: bool,
    _SWITCHES_OR_NULL: bool | None,
    _TEXTS: str,
    _LISTS_OF_TEXT: list[str],
    _OBJECTS: dict,
    "permissions.allow permissions.ask permissions.deny": list,
    "disabledMcpjsonServers enabledMcpjsonServers forceLoginOrgUUID": str | list[str],
    "cleanupPeriodDays skillListingMaxDescChars": Annotated[float, Field(ge=1, multiple_of=1)],
    "feedbackSurveyRate skillListingBudgetFraction": Annotated[float, Field(ge=0, le=1)],
    "statusLine.padding": float,
    "attribution": dict[str, Any] | bool,
    "enabledPlugins": dict[str, bool | list[str]],
    "modelOverrides": dict[str, str],
    "fileSuggestion statusLine": _Command,
    "spinnerVerbs": _SpinnerVerbs,
    # A bad hook under other events is dropped alone, and the rest of the file still applies.
    "hooks.PermissionRequest hooks.PreToolUse": list[_HookGroup],
    "permissions.defaultMode": Literal[
        "acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"
    ],
    "permissions.disableAutoMode permissions.disableBypassPermissionsMode": Literal["disable"],
    "autoUpdatesChannel": Literal["latest", "rc", "stable"],
    "defaultShell": Literal["bash", "powershell"],
    "defaultView": Literal["chat", "transcript"],
    "tui": Literal["default", "fullscreen"],
    "worktree.baseRef": Literal["fresh", "head"],
}
_KIND_OF = {key: kind for keys, kind in _KINDS.items() for key in keys.split()}
_UNKNOWN_CHOICE = ("literal_error", "union_tag_invalid")


@cache
def _checker(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(_KIND_OF[key])


def _dotted(settings: Record) -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        yield key, value
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", inner) for name, inner in value.items())


def first_bad_key(settings: Record, *, is_newer: bool) -> str | None:
    """The first setting with a bad value. If Claude Code `is_newer`, unknown choices pass."""
    for key, value in _dotted(settings):
        if key not in _KIND_OF:
            continue
        try:
            _checker(key).validate_python(value, strict=True)
        except ValidationError as error:
            if not (is_newer and all(each["type"] in _UNKNOWN_CHOICE for each in error.errors())):
                return key
    return None
